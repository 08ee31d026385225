"""One operator of the catalogue, and how its cases are made."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from supple._arrays import numpy_dtype
from supple.audit._cases import REALISTIC, Array, Case, Row

FLOAT = ("float32",)
LAYER = ("float32", "float16", "bfloat16")
FLOATS = (*LAYER, "float64")
INTEGERS = ("int32", "int64", "uint8")
NUMBERS = (*FLOATS, "int32", "int64")
ANY = ("float32", "float16", "int64", "bool")
FRAMEWORKS = ("torch", "jax", "tensorflow")

Sizes: TypeAlias = Mapping[str, tuple[int, ...]]
Spelling: TypeAlias = str | Callable[..., Any] | None
"""The dotted name of a function in a framework's module, or a function of that module and the operands."""

MATRIX: Sizes = {"odd": (5, 37), "one": (1, 1), "empty": (0, 3), REALISTIC: (512, 768)}
ROWS: Sizes = {"odd": (5, 37), "one": (1, 37), "empty": (0, 37), REALISTIC: (512, 768)}
"""A batch of rows whose width is fixed."""
IMAGE: Sizes = {"odd": (2, 8, 11, 9), "one": (1, 8, 4, 4), "empty": (0, 8, 6, 5), REALISTIC: (1, 64, 56, 56)}
TOKENS: Sizes = {"odd": (2, 7, 32), "one": (1, 1, 32), REALISTIC: (2, 128, 768)}


@dataclass(frozen=True)
class Constant:
    """An initializer. A framework's function takes a weight as an operand, and spells out any other."""

    array: Array
    is_weight: bool


def weight(array: Array) -> Constant:
    return Constant(array, is_weight=True)


def setting(values: Any, dtype: Any = np.int64) -> Constant:
    return Constant(np.asarray(values, dtype), is_weight=False)


Operand: TypeAlias = Array | Constant | None


class Data:
    """Seeded arrays of one dtype. Those of one shape are the same in every case, so weights are too."""

    def __init__(self, dtype: str) -> None:
        self.dtype = numpy_dtype(dtype)
        self._count = 0

    def _generator(self, shape: Sequence[int]) -> np.random.Generator:
        self._count += 1
        return np.random.default_rng([self._count, *shape])

    def normal(self, *shape: int, scale: float = 1) -> Array:
        """Integers are within 20 of 0."""
        values = self._generator(shape).standard_normal(shape)
        if self.dtype.kind == "b":
            return np.asarray(values > 0)
        if self.dtype.kind in "iu":
            values = np.clip(values * 7, -20, 20)
        return np.asarray(abs(values) if self.dtype.kind == "u" else values * scale).astype(self.dtype)

    def uniform(self, low: float, high: float, *shape: int, dtype: Any = None) -> Array:
        return np.asarray(self._generator(shape).uniform(low, high, shape)).astype(dtype or self.dtype)

    def integers(self, end: int, *shape: int, dtype: Any = np.int64, start: int = 0) -> Array:
        return np.asarray(self._generator(shape).integers(start, max(end, 1), shape)).astype(dtype)

    def flags(self, *shape: int) -> Array:
        return self.integers(2, *shape, dtype=np.bool_)

    def orders(self, rows: int, length: int) -> Array:
        """A permutation in each row."""
        return np.argsort(self._generator((rows, length)).random((rows, length)), axis=1)

    def weight(self, *shape: int, terms: int = 1) -> Constant:
        """One that keeps a sum of that many terms near 1."""
        return weight(self.normal(*shape, scale=terms**-0.5))

    def scalar(self, value: float) -> Constant:
        return setting(value, self.dtype)


@dataclass(frozen=True)
class Entry:
    name: str
    """The ONNX operator, with its domain if it has one, and then any words for this use of it."""
    operands: Callable[..., Sequence[Operand]]
    """Takes a `Data` and the sizes."""
    torch: Spelling = None
    jax: Spelling = None
    tensorflow: Spelling = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    dtypes: Sequence[str] = FLOATS
    """The first is timed."""
    sizes: Sizes = field(default_factory=lambda: MATRIX)
    outputs: int = 1
    opset: int = 22
    keeps_nan: bool = False
    """Whether it has a case with NaN in its first operand."""
    is_timed: bool = True
    """False where a framework returns its operand's own memory."""
    slack: int = 0
    """1 for codes that are rounded from a float whose own rounding is left open."""

    @property
    def operator(self) -> str:
        return self.name.split()[0]

    def row(self, family: str) -> Row:
        spelled = frozenset(name for name in FRAMEWORKS if getattr(self, name) is not None)
        return Row(self.name, family, self.operator, self.cases, self.is_timed, spelled)

    def cases(self, *, realistic: bool = True) -> list[Case]:
        """Those of each dtype that ONNX allows."""
        cases = []
        for dtype in self.dtypes:
            calls = {
                name: list(self.operands(Data(dtype), *sizes))
                for name, sizes in self.sizes.items()
                if name != REALISTIC
            }
            names = _dimension_names(list(calls.values()))
            first = next(iter(calls.values()))
            model = self._model(first, names)
            if not _is_allowed(model) and dtype != self.dtypes[0]:
                continue
            if self.keeps_nan and dtype in FLOATS:
                calls["NaN"] = [_with_nan(first[0]), *first[1:]]
            cases += [self._case(dtype, name, model, operands) for name, operands in calls.items()]
            if realistic and dtype == self.dtypes[0]:
                operands = self.operands(Data(dtype), *self.sizes[REALISTIC])
                cases.append(self._case(dtype, REALISTIC, self._model(operands, names), operands))
        return cases

    def _case(self, dtype: str, shape: str, model: bytes, operands: Sequence[Operand]) -> Case:
        feeds = {f"x{i}": each for i, each in enumerate(operands) if isinstance(each, np.ndarray)}
        arrays = [
            each.array if isinstance(each, Constant) else each
            for each in operands
            if each is not None and (not isinstance(each, Constant) or each.is_weight)
        ]
        return Case(dtype, shape, model, feeds, arrays, self.name, self.slack)

    def _model(self, operands: Sequence[Operand], names: Mapping[tuple[int, int], str]) -> bytes:
        domain, _, operator = self.operator.rpartition(".")
        labels = ["" if each is None else f"x{i}" for i, each in enumerate(operands)]
        results = [f"y{i}" for i in range(self.outputs)]
        node = helper.make_node(operator, labels, results, operator, domain=domain, **self.attributes)
        opsets = [helper.make_opsetid("", self.opset)]
        if domain:
            opsets.append(helper.make_opsetid(domain, 3 if domain == "ai.onnx.ml" else 1))
        return node_model(node, dict(zip(labels, operands, strict=True)), opsets, names)


def node_model(
    node: onnx.NodeProto,
    operands: Mapping[str, Operand],
    opsets: Sequence[onnx.OperatorSetIdProto],
    names: Mapping[tuple[int, int], str],
    functions: Sequence[onnx.FunctionProto] = (),
) -> bytes:
    """A model of one node. `names` has the symbolic dimensions, by the operand's position and the axis."""
    inputs, initializers = [], []
    for label, operand in operands.items():
        if isinstance(operand, Constant):
            initializers.append(numpy_helper.from_array(operand.array, label))
        elif operand is not None:
            position = list(node.input).index(label)
            shape = [names.get((position, axis), size) for axis, size in enumerate(operand.shape)]
            element = helper.np_dtype_to_tensor_dtype(operand.dtype)
            inputs.append(helper.make_tensor_value_info(label, element, shape))
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    graph = helper.make_graph([node], "audit", inputs, outputs, initializers)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10, functions=functions)
    serialised: bytes = model.SerializeToString()
    return serialised


def _dimension_names(calls: Sequence[Sequence[Operand]]) -> dict[tuple[int, int], str]:
    """A dimension is symbolic if it differs between the calls, and two share a name if they always agree."""
    names = {}
    for position, operands in enumerate(zip(*calls, strict=True)):
        shapes = [operand.shape for operand in operands if isinstance(operand, np.ndarray)]
        for axis, sizes in enumerate(zip(*shapes, strict=True)):
            if len(set(sizes)) > 1:
                names[position, axis] = f"n{zlib.crc32(repr(sizes).encode()):x}"
    return names


def _is_allowed(model: bytes) -> bool:
    try:
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except onnx.shape_inference.InferenceError:
        return False
    return True


def _with_nan(operand: Operand) -> Array:
    assert isinstance(operand, np.ndarray)
    array = operand.copy()
    array.flat[[3, array.size - 1]] = np.nan
    return array


def one(data: Data, *shape: int) -> list[Operand]:
    return [data.normal(*shape)]


def two(data: Data, *shape: int) -> list[Operand]:
    return [data.normal(*shape), data.normal(*shape)]


def one_and(*settings: Operand) -> Callable[..., list[Operand]]:
    return lambda data, *shape: [data.normal(*shape), *settings]


def between(low: float, high: float) -> Callable[..., list[Operand]]:
    return lambda data, *shape: [data.uniform(low, high, *shape)]
