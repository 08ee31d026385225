"""A cluster's code, which is compiled at once, or when a call tells its ranks and axes."""

import weakref
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tensorflow as tf

from supple import _native
from supple._adapters.building import Dim, refuse_if
from supple._adapters.compiling import add_input, compile_graph
from supple._adapters.fallback import Settings, warn_of_failure
from supple._adapters.partition import reached
from supple._counters import count_fallbacks
from supple._errors import Error
from supple._names import encode
from supple._native import Graph, Size, Value, ops
from supple._options import Options
from supple.tensorflow._nodes import ARGUMENT, Body, Node, Tensor
from supple.tensorflow._rules import UndecidedError
from supple.tensorflow._survey import Form
from supple.tensorflow._translation import Translation, sizes_like


@dataclass(frozen=True)
class Cluster:
    nodes: list[Node]
    """With the free ones that they read."""
    inputs: list[Tensor]
    steady: frozenset[Tensor]
    outputs: list[Tensor]

    def structure(self) -> Hashable:
        """Equal for clusters that do the same, whatever their shapes."""
        return _structure(self.inputs, self.nodes, self.outputs), tuple(
            one in self.steady for one in self.inputs
        )


def _structure(inputs: Sequence[Tensor], nodes: Iterable[Node], outputs: Sequence[Tensor]) -> Hashable:
    numbers = {tensor: number for number, tensor in enumerate(inputs)}
    parts: list[Hashable] = [tuple(tensor.dtype for tensor in inputs)]
    for node in nodes:
        attrs = {name: value for name, value in node.attrs.items() if not name.startswith("_")}
        texts = tuple(
            attrs[name].SerializeToString(deterministic=True) for name in sorted(attrs) if not node.bodies
        )
        parts.append(
            (node.op, tuple(numbers[one] for one in node.inputs), texts, *map(_body_structure, node.bodies))
        )
        numbers |= {tensor: len(numbers) + tensor.position for tensor in node.outputs}
    return (*parts, tuple(numbers[one] for one in outputs))


def _body_structure(body: Body) -> Hashable:
    nodes = (node for node in body.nodes if node.op != ARGUMENT)
    return _structure([node.outputs[0] for node in body.arguments], nodes, body.results)


class _Build:
    """A translation of a cluster, for inputs of some forms."""

    def __init__(self, cluster: Cluster, forms: Sequence[Form], options: Options) -> None:
        self._cluster, self._forms, self._options = cluster, forms, options
        self._translation = Translation(Graph())
        self.symbols: dict[str, Dim] = {}
        self.node: Node | None = None
        """The one that it has come to."""

    def compile(self) -> _native.TensorFlowCluster:
        cluster, translation = self._cluster, self._translation
        values = [
            self._input(number, *pair)
            for number, pair in enumerate(zip(cluster.inputs, self._forms, strict=True))
        ]
        for tensor, value, form in zip(cluster.inputs, values, self._forms, strict=True):
            if form.elements is not None:
                elements = [self._element(value, *pair) for pair in enumerate(form.elements)]
                value = sizes_like(translation.graph, elements, value)
            translation.values[tensor] = value
        for self.node in cluster.nodes:
            translation.build(self.node)
        for number, tensor in enumerate(cluster.outputs):
            refuse_if(
                not isinstance(translation.values[tensor], Value), "TensorFlow needs what is no tensor here"
            )
            translation.graph.output(
                encode(f"{tensor.node.name}:{number}", "a name"), translation.values[tensor]
            )
        code = compile_graph(translation.graph, self._options)
        return _native.TensorFlowCluster.of(code.main, code.preparation, code.steady)

    def operands_like(self, value: Value | None) -> list[Tensor]:
        """The operand of that node that has this value, or else all its integers."""
        operands = [one for one in (self.node.inputs if self.node else []) if one.dtype.is_integer]
        return [one for one in operands if self._translation.values[one] is value] or operands

    def _input(self, number: int, tensor: Tensor, form: Form) -> Value:
        for size in form.shape:
            if isinstance(size, str) and size not in self.symbols:
                self.symbols[size] = Size.symbol(f"size{len(self.symbols)}")
        shape = [size if isinstance(size, int) else self.symbols[size] for size in form.shape]
        name, is_steady = f"{tensor.node.name} ({number})", tensor in self._cluster.steady
        return add_input(
            self._translation.graph, name, tensor.dtype.base_dtype.name, shape, is_steady, self._options
        )

    def _element(self, value: Value, place: int, element: int | str) -> Dim:
        if isinstance(element, str) and element not in self.symbols:
            self.symbols[element] = ops.read_element(value, place)
        return element if isinstance(element, int) else self.symbols[element]


def _common(old: Sequence[Form], new: Sequence[Form]) -> list[Form] | None:
    """The narrowest forms that cover both, named in order. None if their ranks differ."""
    names: dict[tuple[int | str, int | str], str] = {}

    def merge(first: Sequence[int | str], second: Sequence[int | str]) -> tuple[int | str, ...]:
        pairs = zip(first, second, strict=True)
        return tuple(
            a if a == b and isinstance(a, int) else names.setdefault((a, b), str(len(names)))
            for a, b in pairs
        )

    if any(len(a.shape) != len(b.shape) for a, b in zip(old, new, strict=True)):
        return None
    return [
        Form(
            merge(a.shape, b.shape),
            merge(a.elements, b.elements) if a.elements and b.elements and a.shape == b.shape else None,
        )
        for a, b in zip(old, new, strict=True)
    ]


@dataclass(frozen=True)
class Compiled:
    forms: list[Form]
    code: _native.TensorFlowCluster


_latest: weakref.WeakValueDictionary[Hashable, Compiled] = weakref.WeakValueDictionary()


def compile_now(cluster: Cluster, forms: Sequence[Form], options: Options) -> Compiled:
    """`tf.function` traces again for each shape. A size that differs between traces is left open."""
    key, own = (cluster.structure(), repr(options)), _common(forms, forms) or []
    earlier = _latest.get(key)
    common = earlier and _common(earlier.forms, own)
    if earlier and common == earlier.forms:
        return earlier
    try:
        compiled = Compiled(common or own, _Build(cluster, common or own, options).compile())
    except Error:
        if common in (None, own):
            raise
        return Compiled(own, _Build(cluster, own, options).compile())
    _latest[key] = compiled
    return compiled


_Given = list[tuple[list[int], list[int] | None]]
_Choice = tuple[int, list[int], list[tuple[int, int]]]
_deferred: "weakref.WeakValueDictionary[int, Deferred]" = weakref.WeakValueDictionary()


class Deferred:
    """It compiles for the ranks of a call, and for whichever of its sizes and elements it must."""

    def __init__(self, cluster: Cluster, forms: Sequence[Form | None], settings: Settings) -> None:
        self._cluster, self._forms, self._settings = cluster, forms, settings
        self.chooser = _native.TensorFlowChooser.of()
        self._codes: list[_native.TensorFlowCluster] = []
        _deferred[self.chooser.number] = self

    def choose(self, given: _Given) -> _Choice:
        by_elements: set[int] = set()
        by_size: set[tuple[int, int]] = set()
        while True:
            forms = [self._form(place, *one, by_elements, by_size) for place, one in enumerate(given)]
            build = _Build(self._cluster, forms, self._settings.options)
            try:
                self._codes.append(code := build.compile())
                return code.number, list(by_elements), list(by_size)
            except (Error, RuntimeError) as error:
                count = len(by_elements) + len(by_size)
                if isinstance(error, UndecidedError):
                    by_size |= self._sizes_behind(error.sizes, forms, build)
                    if len(by_elements) + len(by_size) == count:
                        by_elements |= self._inputs_behind(build.operands_like(error.operand), given)
                if len(by_elements) + len(by_size) == count:
                    return self._give_up(error), list(by_elements), list(by_size)

    def _form(
        self,
        place: int,
        shape: list[int],
        elements: list[int] | None,
        by_elements: set[int],
        by_size: set[tuple[int, int]],
    ) -> Form:
        form = self._forms[place]
        if form is None or len(form.shape) != len(shape):
            form = Form(tuple(f"axis {axis} of {place}" for axis in range(len(shape))))
        if place in by_elements and elements is not None:
            by_size |= {(place, axis) for axis in range(len(shape))}
            return Form(tuple(shape), tuple(elements))
        return replace(
            form,
            shape=tuple(
                shape[axis] if (place, axis) in by_size else size for axis, size in enumerate(form.shape)
            ),
        )

    @staticmethod
    def _sizes_behind(sizes: Sequence[Dim], forms: Sequence[Form], build: _Build) -> set[tuple[int, int]]:
        def matters(name: int | str) -> bool:
            symbols = [build.symbols[name]] if isinstance(name, str) else []
            return any(repr(Size.substitute(size, symbols, [2])) != repr(size) for size in sizes)

        return {
            (place, axis)
            for place, form in enumerate(forms)
            for axis, name in enumerate(form.shape)
            if matters(name)
        }

    def _inputs_behind(self, operands: Sequence[Tensor], given: _Given) -> set[int]:
        """The small integer inputs from whose elements these follow."""
        inside = set(self._cluster.nodes)

        def sources(tensor: Tensor) -> list[Tensor]:
            is_computed = tensor.node in inside and tensor.node.op not in ("Shape", "ShapeN", "Size", "Rank")
            return [one for one in tensor.node.inputs if one.dtype.is_integer] if is_computed else []

        found = reached(operands, sources)
        return {
            place
            for place, one in enumerate(self._cluster.inputs)
            if one in found and given[place][1] is not None
        }

    def _give_up(self, error: Exception) -> int:
        if self._settings.strict:
            raise error
        working = [node.op for node in self._cluster.nodes if node.op != "Const"]
        warn_of_failure(len(working), "TensorFlow", error)
        count_fallbacks(working)
        return -1


def _choose(number: int, given: _Given) -> _Choice:
    return _deferred[number].choose(given)


def _register() -> None:
    folder = Path(tf.sysconfig.get_lib())
    library: Any = next(folder.glob("libtensorflow_framework.so*"), folder / "libtensorflow_framework.so.2")
    _native.register_tensorflow_ops(bytes(library), _choose)


_register()
