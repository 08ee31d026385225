"""From JAX's nodes to a graph of Supple's."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from supple._adapters.building import Dim
from supple._errors import UnsupportedError
from supple._names import encode
from supple._native import Graph, KnownValues, Region, Value
from supple.jax._arrays import layout_of, numbers_of
from supple.jax._nodes import Body, Node, Slot
from supple.jax._rules import Op, find_rule
from supple.jax._sizes import Symbols, evaluate


class Translation:
    def __init__(self, graph: Graph, symbols: Symbols, outer: "Translation | None" = None) -> None:
        self.graph, self.symbols, self.known = graph, symbols, KnownValues()
        self.values: dict[Slot, Value] = {}
        # The arrays behind the graph's constants.
        self._lent: list[Any] = outer._lent if outer else []
        self._numbers: count[int] = outer._numbers if outer else count()

    def sizes(self, sizes: Sequence[Any]) -> list[Dim]:
        return [evaluate(size, self.symbols) for size in sizes]

    def value_of(self, slot: Slot) -> Value:
        """Any that is no constant must have been given or built."""
        if slot not in self.values:
            self.values[slot] = self.constant(
                np.asarray(numbers_of(slot.constant, slot.aval), layout_of(slot.aval)[0])
            )
        return self.values[slot]

    def constant(self, array: Any) -> Value:
        self._lent.append(array)
        return self.graph.constant(array)

    def build(self, node: Node) -> None:
        rule = find_rule(node.name)
        if rule is None:
            raise UnsupportedError("Supple has no rule for it")
        layouts = [layout_of(slot.aval) for slot in node.outputs]
        operands = list(map(self.value_of, node.inputs))
        self.graph.set_source(encode(f"equation {next(self._numbers)} ({node.name})", "a name"))
        built = rule(Op(self, node), *operands)
        results = built if isinstance(built, list) else [built]
        for slot, value, (dtype, shape) in zip(node.outputs, results, layouts, strict=True):
            if value.rank != len(shape):
                raise UnsupportedError(f"Supple would give it the shape {value.shape}")
            for own, size in zip(value.shape, self.sizes(shape), strict=True):
                self.graph.require_equal(own, size, "its shape is not the one that JAX traced")
            self.values[slot] = self.known.collapse(value.to(dtype))

    def run(self, jaxpr: Any, arguments: Sequence[Value]) -> list[Value]:
        """Builds a jaxpr into this graph, and gives its results."""
        body = Body(jaxpr)
        self.values |= zip(body.arguments, arguments, strict=True)
        for node in body.nodes:
            try:
                self.build(node)
            except UnsupportedError as error:
                raise UnsupportedError(f"within it, {node.name}: {error}") from None
        return list(map(self.value_of, body.results))

    def within(self, region: Region) -> "Translation":
        return Translation(region.graph, self.symbols, self)
