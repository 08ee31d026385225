"""From TensorFlow's nodes to a graph of Supple's."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from supple._adapters.building import DTYPES, Dim, refuse_if
from supple._errors import UnsupportedError
from supple._names import encode, quote
from supple._native import Graph, KnownValues, Region, Value, ops
from supple.tensorflow._items import Items
from supple.tensorflow._nodes import Body, Node, Tensor
from supple.tensorflow._rules import Op, find_rule


def is_numeric(dtype: Any) -> bool:
    return dtype.base_dtype.name in DTYPES


def is_internal(dtype: Any) -> bool:
    """Lists and spectra, which exist only within a cluster."""
    return bool(dtype == tf.variant or dtype.is_complex)


class Translation:
    """A value is a `Value`, or for what is no tensor of numbers an object that only some rules take."""

    def __init__(self, graph: Graph, lent: list[Any] | None = None) -> None:
        self.graph, self.known = graph, KnownValues()
        self.values: dict[Tensor, Any] = {}
        self.lent = [] if lent is None else lent
        """The arrays behind the graph's constants."""

    def build(self, node: Node) -> None:
        """Its inputs must have their values."""
        rule = find_rule(node.op)
        if rule is None:
            raise UnsupportedError("Supple has no rule for it")
        operands = [self.values[tensor] for tensor in node.inputs]
        for dtype in node.dtypes:
            is_own = is_internal(dtype) or (dtype == tf.string and node.op == "Const")
            refuse_if(not is_numeric(dtype) and not is_own, f"its type is {dtype.name}")
        for tensor, operand in zip(node.inputs, operands, strict=True):
            if not isinstance(operand, (Value, *rule.takes)):
                raise UnsupportedError(f"it takes a {tensor.dtype.name} tensor from {tensor.node.op}")
        refuse_if(
            any(dtype.is_complex for dtype in node.dtypes) and node.op != "RFFT", "its result is complex"
        )
        self.graph.set_source(encode(f"node {quote(node.name)} ({node.op})", "a name"))
        built = rule.function(Op(self, node), *operands)
        for tensor, value in zip(node.outputs, built if isinstance(built, list) else [built], strict=True):
            is_tensor = isinstance(value, Value)
            self.values[tensor] = self.known.collapse(value.to(tensor.dtype.name)) if is_tensor else value

    def run(self, body: Body, arguments: Sequence[Any]) -> list[Any]:
        """Builds a body into this graph, and gives its results."""
        self.values |= zip((node.outputs[0] for node in body.arguments), arguments, strict=True)
        for node in body.nodes[len(arguments) :]:
            try:
                self.build(node)
            except UnsupportedError as error:
                error.args = (f"within it, {node.op}: {error}",)
                raise
        return [self.values[tensor] for tensor in body.results]

    def within(self, region: Region) -> "Translation":
        return Translation(region.graph, self.lent)

    def captured(self, value: Any, region: Region) -> Any:
        """A value of this graph, as one of the region's. What is known of it stays known."""
        if isinstance(value, Items):
            return value.moved(lambda part: self.captured(part, region))
        if not isinstance(value, Value):
            return value
        elements = self.known.elements(value)
        return region.capture(value) if elements is None else sizes_like(region.graph, elements, value)


def sizes_like(graph: Graph, elements: Sequence[Dim], like: Value) -> Value:
    return ops.reshape(graph.integers(elements), like.shape).to(like.dtype)
