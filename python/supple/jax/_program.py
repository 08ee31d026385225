"""A jaxpr as compiled clusters, with whatever JAX must run between them."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from supple._adapters.building import Dim
from supple._adapters.compiling import add_input, compile_graph
from supple._adapters.fallback import Settings, building, refuse_if_strict, with_fallback
from supple._adapters.partition import Partition, Role
from supple._adapters.reports import ClusterReport, Fallback, report
from supple._errors import Error
from supple._native import Graph, Size, Value, Variant
from supple._options import Options
from supple.jax._arrays import layout_of, numbers_of, receiver
from supple.jax._fallback import Numbers, Runner, value_in
from supple.jax._nodes import Body, Node, Slot
from supple.jax._sizes import symbols_in
from supple.jax._translation import Translation

_PRODUCTS = ("dot_general", "conv_general_dilated")
_VIEWS = ("transpose", "reshape", "convert_element_type", "stop_gradient")
_Step = Callable[[dict[Slot, Any], Numbers], None]


class _Cluster:
    """Its first input is empty, and has an axis for each symbol."""

    def __init__(
        self, nodes: Sequence[Node], symbols: Sequence[str], options: Options, weights: set[Slot]
    ) -> None:
        graph, inside = Graph(), set(nodes)
        sizes: dict[str, Dim] = {name: Size.symbol(name) for name in symbols}
        graph.input(b"sizes", "bool", [0, *sizes.values()], False)
        for size in sizes.values():
            graph.require_at_most(1, size, "JAX has traced for sizes of at least 1")
        self._translation = Translation(graph, sizes)
        read = (slot for node in nodes for slot in node.inputs)
        self.inputs = list(
            dict.fromkeys(one for one in read if one.constant is None and one.node not in inside)
        )
        for number, slot in enumerate(self.inputs):
            self._translation.values[slot] = self._input(f"value {number}", slot, slot in weights, options)
        for node in nodes:
            self._translation.build(node)

    def _input(self, name: str, slot: Slot, is_weight: bool, options: Options) -> Value:
        graph, (dtype, shape) = self._translation.graph, layout_of(slot.aval)
        sizes = self._translation.sizes(shape)
        for axis, size in enumerate(shape):
            if symbols_in(size) and symbols_in(size) != {str(size)}:
                own, sizes[axis] = sizes[axis], Size.symbol(f"{name} {axis}")
                graph.require_equal(sizes[axis], own, f"a size is not {size}")
        return add_input(graph, name, dtype, sizes, is_weight, options)

    def compile(self, outputs: Sequence[Slot], options: Options, device: Any) -> _Step:
        for number, slot in enumerate(outputs):
            self._translation.graph.output(f"result {number}".encode(), self._translation.values[slot])
        code, inputs = compile_graph(self._translation.graph, options), self.inputs
        receivers = [receiver(slot.aval, device) for slot in outputs]
        converted = [
            place for place, slot in enumerate(inputs, 1) if slot.aval.dtype.name != layout_of(slot.aval)[0]
        ]
        prepare = _Preparation(code.preparation) if code.preparation else None

        def run(values: dict[Slot, Any], numbers: Numbers) -> None:
            given = [np.empty((0, *(size for _, size in numbers)), bool), *map(values.__getitem__, inputs)]
            for place in converted:
                given[place] = numbers_of(given[place], inputs[place - 1].aval)
            prepared = prepare([given[place] for place in code.steady]) if prepare else ()
            results = code.main.run(None, None, *given, *prepared)
            for slot, receive, result in zip(outputs, receivers, results, strict=True):
                values[slot] = receive(result)

        return run


class _Preparation:
    """JAX's arrays never change, so the same objects need no new packing."""

    def __init__(self, code: Variant) -> None:
        self._code = code
        self._latest: tuple[list[weakref.ref[Any]], list[Any]] = [], []

    def __call__(self, weights: list[Any]) -> list[Any]:
        references, results = self._latest
        if references and all(
            reference() is weight for reference, weight in zip(references, weights, strict=True)
        ):
            return results
        results = self._code.prepare(*weights)
        if not any(isinstance(weight, np.ndarray) for weight in weights):
            self._latest = list(map(weakref.ref, weights)), results
        return results


def _weights_of(body: Body) -> set[Slot]:
    """The arguments that products take as their second operand, unless a result looks like their update."""
    sources = {slot: slot for slot in body.arguments}
    used: tuple[set[Slot], set[Slot]] = set(), set()
    for node in body.nodes:
        if node.name in _VIEWS and node.inputs[0] in sources:
            sources[node.outputs[0]] = sources[node.inputs[0]]
        for side, slot in zip(used, node.inputs if node.name in _PRODUCTS else [], strict=False):
            side.update([sources[slot]] if slot in sources else [])
    results = {slot.aval for slot in body.results}
    return {slot for slot in used[1] - used[0] if slot.aval not in results}


def _obstacle(node: Node, symbols: Sequence[str], options: Options) -> str | None:
    """Why a node cannot be compiled, as a trial on its own shows."""
    try:
        _Cluster([node], symbols, options, set())
    except Error as error:
        return str(error)
    return None


def _fallback_step(node: Node) -> _Step:
    runner = Runner(node)
    return lambda values, numbers: values.update(
        zip(node.outputs, runner(numbers, [value_in(values, slot) for slot in node.inputs]), strict=True)
    )


class Program:
    def __init__(self, jaxpr: Any, symbols: Sequence[str], settings: Settings, device: Any) -> None:
        self._body, self._symbols, self._settings, self._device = Body(jaxpr), symbols, settings, device
        self._steps = with_fallback(self._attempt, settings.strict, "JAX")
        results = self._body.results
        first = {slot: place for place, slot in reversed(list(enumerate(results)))}
        self._shared = [slot.node is None or first[slot] != place for place, slot in enumerate(results)]
        self._constants = {slot: _copy(slot.constant, slot) for slot in results if slot.constant is not None}

    def __call__(self, numbers: Numbers, arguments: Sequence[Any]) -> list[Any]:
        """`numbers` has the symbols in the order in which they were given."""
        values = dict(zip(self._body.arguments, arguments, strict=True))
        for step in self._steps:
            step(values, numbers)
        values |= self._constants
        # A result may be donated, so it shares its memory with nothing.
        return [
            _copy(values[slot], slot) if is_shared else values[slot]
            for slot, is_shared in zip(self._body.results, self._shared, strict=True)
        ]

    def _partition(self, excluded: Mapping[Node, str]) -> Partition[Node]:
        partition = Partition[Node](keeps_order=True)
        for node in self._body.nodes:
            if reason := excluded.get(node) or _obstacle(node, self._symbols, self._settings.options):
                partition.reasons[node] = reason
            partition.place(node, Role.FALLBACK if reason else Role.COMPILED, node.operands)
        return partition

    def _attempt(self, excluded: Mapping[Node, str]) -> list[_Step]:
        partition, options, weights = (
            self._partition(excluded),
            self._settings.options,
            _weights_of(self._body),
        )
        fallbacks = [Fallback(node.name, reason, node.source) for node, reason in partition.reasons.items()]
        refuse_if_strict(self._settings, "JAX", fallbacks)
        steps = list(map(_fallback_step, partition.outside(-1)))
        for stage, nodes in enumerate(partition.clusters):
            inside = set(nodes)
            needed = {
                *self._body.results,
                *(one for node in self._body.nodes if node not in inside for one in node.inputs),
            }
            if outputs := [slot for node in nodes for slot in node.outputs if slot in needed]:
                with building(nodes):
                    steps.append(
                        _Cluster(nodes, self._symbols, options, weights).compile(
                            outputs, options, self._device
                        )
                    )
            steps += map(_fallback_step, partition.outside(stage))
        report(
            [ClusterReport(tuple(node.name for node in nodes)) for nodes in partition.clusters if nodes],
            fallbacks,
        )
        return steps


def _copy(value: Any, slot: Slot) -> Any:
    if slot.aval.dtype == jax.dtypes.float0:
        return value
    if isinstance(value, jax.Array):
        return value.copy()
    return (
        jnp.asarray(np.asarray(value).item())
        if slot.aval.weak_type and not slot.aval.shape
        else jnp.array(value, slot.aval.dtype)
    )
