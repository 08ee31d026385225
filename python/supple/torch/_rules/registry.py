"""The table of rules, and what a rule knows of its node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from supple._adapters.building import Dim, is_float, refuse_if, widen, widened
from supple._native import Graph, Size, Value, ops
from supple.torch._sizes import Sizes, expression_of

Rule = Callable[..., Any]
"""Takes an Op, then every argument of the operator's schema in order. Gives a Value, or a list of them."""
AnyRule = TypeVar("AnyRule", bound=Rule)

_RULES: dict[str, Rule] = {}
_DTYPES = {
    getattr(torch, name): name
    for name in [
        "bool",
        "uint8",
        "int8",
        "int16",
        "int32",
        "int64",
        "float16",
        "bfloat16",
        "float32",
        "float64",
    ]
}
PARTIAL_RULES: set[object] = set()


def rule(*names: str) -> Callable[[AnyRule], AnyRule]:
    """Registers a rule for ATen operators such as "add", or for overloads such as "sum.dim_IntList"."""

    def register(function: AnyRule) -> AnyRule:
        _RULES.update(
            {name if name.startswith(("prims.", "supple.")) else f"aten.{name}": function for name in names}
        )
        return function

    return register


def first_result_only(function: AnyRule) -> AnyRule:
    """Marks a rule that serves only where nothing reads its operator's other results."""
    PARTIAL_RULES.add(function)
    return function


def find_rule(target: Any) -> Rule | None:
    if not isinstance(target, torch._ops.OpOverload) or target._schema.is_mutable:
        return None
    return _RULES.get(str(target)) or _RULES.get(str(target.overloadpacket))


def dtype_name(dtype: torch.dtype) -> str:
    refuse_if(dtype not in _DTYPES, f"its type is {dtype}")
    return _DTYPES[dtype]


def at_least_vector(x: Value) -> Value:
    """PyTorch lets a scalar have the axis 0, or -1."""
    return x if x.rank else ops.reshape(x, [1])


@dataclass(frozen=True)
class Op:
    graph: Graph
    sizes: Sizes
    results: Sequence[Any]
    """The traced outputs. The rule's are cast to their types."""
    traced: Sequence[Any]
    """The traced arguments."""

    @property
    def dtype(self) -> str:
        return dtype_name(self.results[0].dtype)

    @property
    def shape(self) -> list[Dim]:
        return self.shape_of(0)

    def shape_of(self, position: int) -> list[Dim]:
        return [self.sizes.of(expression_of(size)) for size in self.results[position].shape]

    def shaped(self, x: Value, position: int = 0) -> Value:
        return ops.reshape(x, self.shape_of(position))

    def lift(self, x: Value | Dim | float, dtype: str) -> Value:
        """A tensor, a size or a number as a tensor of that type."""
        if isinstance(x, Value):
            return x.to(dtype)
        refuse_if(isinstance(x, complex), "it has a complex number")
        if isinstance(x, Size):
            return self.graph.integer(x).to(dtype)
        if is_float(dtype) or dtype == "bool":
            return self.graph.real(float(x), dtype)
        limits = torch.iinfo(getattr(torch, dtype))
        refuse_if(not limits.min <= x <= limits.max, f"{x} does not fit in {dtype}")
        return self.graph.integer(int(x)).to(dtype)

    def operand(self, x: Value | Dim | float) -> Value:
        """Rounded to the result's type, and then in the one in which that is computed."""
        return widen(self.lift(x, self.dtype))

    def factor(self, x: Value | Dim | float) -> Value:
        """The same, but as in PyTorch's products and quotients a scalar is not rounded."""
        return self.operand(x) if isinstance(x, Value) and x.rank else self.lift(x, widened(self.dtype))
