"""Small steps that the rules of every adapter take."""

from collections.abc import Callable, Sequence
from math import prod
from typing import TypeAlias

from supple._errors import UnsupportedError
from supple._native import Graph, Size, Value, ops

Dim: TypeAlias = int | Size

DTYPES = frozenset(
    ["bool", "float16", "bfloat16", "float32", "float64"]
    + [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
)


def refuse_if(condition: object, reason: str) -> None:
    if condition:
        raise UnsupportedError(reason)


def is_float(dtype: str) -> bool:
    return "float" in dtype


def widened(dtype: str) -> str:
    """The type in which formulas on this one are computed."""
    return "float32" if dtype in ("float16", "bfloat16") else dtype


def widen(x: Value) -> Value:
    return x.to(widened(x.dtype))


def apply(name: str, *operands: Value) -> Value:
    """A scalar op, such as "exp"."""
    return ops.apply(name, operands)


def lifted(x: Value | Size | float, like: Value) -> Value:
    """A tensor as it is, or a size or a number in the type of `like`."""
    if isinstance(x, Value):
        return x
    return like.graph.integer(x).to(like.dtype) if isinstance(x, Size) else like.like(x)


def where(condition: Value, a: Value, b: Value | Size | float) -> Value:
    return apply("select", condition, a, lifted(b, a))


def less(a: Value, b: Value | Size | float) -> Value:
    return apply("less", a, lifted(b, a))


def equal(a: Value, b: Value | Size | float) -> Value:
    return apply("equal", a, lifted(b, a))


def clamp(x: Value, least: Value | Size | float, most: Value | Size | float) -> Value:
    return apply("min", apply("max", x, lifted(least, x)), lifted(most, x))


def is_within(index: Value, size: Dim) -> Value:
    return apply("and", less(index.like(-1), index), less(index, size))


def with_size(shape: Sequence[Dim], axis: int, *sizes: Dim) -> list[Dim]:
    """The shape with these sizes in place of one axis."""
    return [*shape[:axis], *sizes, *shape[axis + 1 :]]


def filled(graph: Graph, number: float, dtype: str, shape: Sequence[Dim]) -> Value:
    return ops.broadcast_to(graph.real(number, dtype), shape)


def flat(x: Value) -> Value:
    return ops.reshape(x, [prod(x.shape)])


def positions(graph: Graph, shape: Sequence[Dim], axis: int) -> Value:
    """The int64 positions along one axis, ready to broadcast to the shape."""
    return ops.along_axis(graph.iota(shape[axis]), axis, len(shape))


def item(x: Value, index: Dim, axis: int = 0) -> Value:
    """The slice at an index that is in range, without that axis."""
    return ops.squeeze(ops.narrow(x, axis, index, 1, 1), [axis])


def stack(parts: Sequence[Value], axis: int) -> Value:
    return ops.concat([ops.unsqueeze(part, [axis]) for part in parts], axis)


def padded(x: Value, axis: int, before: Dim, after: Dim, fill: Value | float = 0) -> Value:
    none = [0] * x.rank
    return ops.pad(x, with_size(none, axis, before), with_size(none, axis, after), lifted(fill, x))


def inverse(order: Sequence[int]) -> list[int]:
    """Of a permutation."""
    return sorted(range(len(order)), key=order.__getitem__)


def pulled_back(function: Callable[[Value], Value], x: Value, gradient: Value) -> Value:
    """The gradient of `x`, from that of `function(x)`."""
    refuse_if(not is_float(x.dtype), "it is a gradient of integers")
    x = x.graph.distinct_copy(x)
    return x.graph.gradients([function(x)], [gradient], [x])[0]


def adjoint(function: Callable[[Value], Value], shape: Sequence[Dim], gradient: Value) -> Value:
    """The same for a linear function, which needs only the shape of `x`."""
    return pulled_back(function, ops.broadcast_to(gradient.like(0), shape), gradient)
