"""From PyTorch's symbolic integers to Supple's."""

import operator
from collections.abc import Callable, Container, Sequence
from functools import reduce
from typing import Any, TypeAlias

import torch

from supple._adapters.building import Dim
from supple._errors import UnsupportedError
from supple._native import Graph, Size, Value, ops

Expression: TypeAlias = Any
"""One of SymPy's."""

SYMBOLIC = (torch.SymInt, torch.SymBool, torch.SymFloat)

# By the name of SymPy's class. Truth is 0 or 1.
_OPERATIONS: dict[str, Callable[[Any, Any], Dim]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Min": Size.minimum,
    "Max": Size.maximum,
    "And": Size.minimum,
    "Or": Size.maximum,
    "Equality": Size.is_equal,
    "Unequality": lambda a, b: 1 - Size.is_equal(a, b),
    "StrictLessThan": Size.is_less,
    "StrictGreaterThan": lambda a, b: Size.is_less(b, a),
    "LessThan": lambda a, b: 1 - Size.is_less(b, a),
    "GreaterThan": lambda a, b: 1 - Size.is_less(a, b),
}
_DIVISIONS: dict[str, Callable[[Any, Any], Dim]] = {
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
}
_REAL_OPERATIONS = {
    "Add": "add",
    "Mul": "mul",
    "FloatTrueDiv": "div",
    "IntTrueDiv": "div",
    "FloatPow": "pow",
    "Pow": "pow",
}


def expression_of(size: Any) -> Expression:
    """A plain number stays as it is."""
    if not isinstance(size, SYMBOLIC):
        return size
    expression = size.node.expr
    return int(expression) if expression.is_Integer else expression


def hint_of(size: Any) -> int:
    """The value that a size had in the traced call. Unlike `int`, this adds no guard."""
    hint = size.node.hint if isinstance(size, SYMBOLIC) else size
    if hint is None:
        raise UnsupportedError("a size depends on data")
    return int(hint)


def memory_order(tensor: torch.Tensor) -> tuple[int, ...] | None:
    """The axes of a traced tensor from the outermost in memory, or None if it has gaps or overlaps."""
    sizes, strides = list(map(hint_of, tensor.shape)), list(map(hint_of, tensor.stride()))

    def is_dense(order: Sequence[int]) -> bool:
        expected = 1
        for axis in reversed(order):
            if sizes[axis] != 1 and strides[axis] != expected:
                return 0 in sizes
            expected *= sizes[axis]
        return True

    plain = tuple(range(len(sizes)))
    return next(filter(is_dense, [plain, tuple(sorted(plain, key=lambda axis: -strides[axis]))]), None)


class Sizes:
    """Translates expressions over the symbols in `known`, whose values a call can supply."""

    def __init__(self, known: Container[Expression], name_of: Callable[[Expression], str] = str) -> None:
        self.symbols: dict[Expression, Size] = {}
        self._known = known
        self._name_of = name_of
        self._translated: dict[Expression, Dim] = {}

    def of(self, expression: Expression) -> Dim:
        """Raises UnsupportedError if it is no arithmetic on sizes."""
        if isinstance(expression, int):
            return expression
        if expression not in self._translated:
            self._translated[expression] = self._translate(expression)
        return self._translated[expression]

    def try_of(self, expression: Expression) -> Dim | None:
        try:
            return self.of(expression)
        except UnsupportedError:
            return None

    def real_of(self, expression: Expression, graph: Graph) -> Value:
        """A float64 scalar. Raises UnsupportedError if it is no arithmetic on sizes."""
        kind, parts = type(expression).__name__, expression.args
        if expression.is_Number:
            return graph.real(float(expression), "float64")
        if kind in _REAL_OPERATIONS:
            operands = [self.real_of(part, graph) for part in parts]
            return reduce(lambda a, b: ops.apply(_REAL_OPERATIONS[kind], [a, b]), operands)
        if kind == "OpaqueUnaryFn_sqrt":
            return ops.apply("sqrt", [self.real_of(parts[0], graph)])
        return graph.integer(self.of(parts[0] if kind == "ToFloat" else expression)).to("float64")

    def can_compute(self, number: Any) -> bool:
        """Whether a graph needs no input for one of PyTorch's symbolic numbers."""
        trial = Sizes(self._known)
        if not isinstance(number, torch.SymFloat):
            return isinstance(number, torch.SymInt) and trial.try_of(expression_of(number)) is not None
        try:
            trial.real_of(number.node.expr, Graph())
        except UnsupportedError:
            return False
        return True

    def assume(self, expression: Expression, size: Size) -> None:
        self._translated[expression] = size

    def _is_never_negative(self, expression: Expression) -> bool:
        if expression.is_nonnegative or Size.is_less(self.of(expression), 0) == 0:
            return True
        is_built_up = type(expression).__name__ in ("Add", "Mul", "Pow", *_DIVISIONS)
        return is_built_up and all(map(self._is_never_negative, expression.args))

    def _translate(self, expression: Expression) -> Dim:
        kind, parts = type(expression).__name__, expression.args
        if expression.is_Integer or kind in ("BooleanTrue", "BooleanFalse"):
            return int(expression if expression.is_Integer else bool(expression))
        if expression.is_Symbol and expression in self._known:
            self.symbols[expression] = Size.symbol(self._name_of(expression))
            return self.symbols[expression]
        if kind in _OPERATIONS:
            return reduce(_OPERATIONS[kind], map(self.of, parts))
        if kind in _DIVISIONS and self._is_never_negative(parts[1]):
            return _DIVISIONS[kind](*map(self.of, parts))
        if kind == "Not":
            return 1 - self.of(parts[0])
        if kind in ("Pow", "PowByNatural") and parts[1].is_Integer and parts[1] > 0:
            power: Dim = reduce(operator.mul, [self.of(parts[0])] * int(parts[1]))
            return power
        raise UnsupportedError(f"it cannot compute the size {expression}")
