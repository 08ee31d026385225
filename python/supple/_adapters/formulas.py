"""Functions of single numbers that several frameworks have, and no scalar op is."""

import math
from collections.abc import Callable

from supple._adapters.building import apply, equal, is_float, less, refuse_if, where, widen
from supple._native import Value, ops

ELEMENTARY = (
    "abs neg sqrt exp log tanh erf sin cos tan asin acos atan sinh cosh asinh acosh atanh log1p expm1"
)
"""The scalar ops of one operand that every framework calls by these names."""


def scalar_op(name: str) -> Callable[..., Value]:
    return lambda *operands: apply(name, *operands)


def rounding(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """The function, made to leave integers alone."""
    return lambda x: function(x) if is_float(x.dtype) else x


def negation(x: Value) -> Value:
    return apply("not", x)


def is_nan(x: Value) -> Value:
    return negation(equal(x, x))


def is_finite(x: Value) -> Value:
    return less(apply("abs", x), math.inf)


def is_negative(x: Value) -> Value:
    """By the sign's bit, so also for -0."""
    if not is_float(x.dtype):
        return less(x, 0)
    return less(ops.bitcast(widen(x), "int64" if x.dtype == "float64" else "int32"), 0)


def copy_sign(x: Value, sign: Value) -> Value:
    return where(is_negative(sign), -apply("abs", x), apply("abs", x))


def truncate(x: Value) -> Value:
    return where(less(x, 0), apply("ceil", x), apply("floor", x))


def atan2(y: Value, x: Value) -> Value:
    high, wide = apply("abs", y), apply("abs", x)
    # Two zeros or two infinities have no quotient.
    first = where(equal(high, wide), where(equal(high, 0), high, math.pi / 4), apply("atan", high / wide))
    return copy_sign(where(is_negative(x), math.pi - first, first), y)


def floor_quotient(x: Value, y: Value) -> Value:
    """Of integers."""
    return x / y - negation(equal(apply("rem", x, y), ops.floor_mod(x, y))).to(x.dtype)


def round_away(x: Value) -> Value:
    """Ties go away from zero."""
    whole = truncate(x)
    return where(is_finite(x), whole + truncate((x - whole) * 2), x)


def bits_in(dtype: str) -> int:
    return int(dtype.rpartition("t")[2])


def reinterpret(x: Value, dtype: str) -> Value:
    """The parts of a wider element lie along a last axis, the least significant first."""
    refuse_if("bool" in (x.dtype, dtype), "it reads the bits of truth values")
    if (old := bits_in(x.dtype)) == (new := bits_in(dtype)):
        return ops.bitcast(x, dtype)
    narrow, wide = min(old, new), max(old, new)
    shifts = (x.graph.iota(wide // narrow) * narrow).to(f"uint{wide}")
    if old > new:
        parts = apply("shift_right", ops.unsqueeze(ops.bitcast(x, shifts.dtype), [-1]), shifts)
        return ops.bitcast(parts.to(f"uint{narrow}"), dtype)
    x.graph.require_equal(
        x.shape[-1] if x.rank else 1, wide // narrow, "its last axis does not make one element"
    )
    parts = apply("shift_left", ops.bitcast(x, f"uint{narrow}").to(shifts.dtype), shifts)
    return ops.bitcast(ops.squeeze(ops.reduce("add", parts, [-1]), [-1]), dtype)


def wrapping_power(base: Value, exponent: Value) -> Value:
    """Of integers, whose exponent is not negative."""
    result = base.like(1)
    # The powers of an odd number repeat within the width of its type, and those of an even one end at 0.
    for bit in range(bits_in(base.dtype)):
        is_set = apply("and", apply("shift_right", exponent, exponent.like(bit)), exponent.like(1))
        result, base = result * where(is_set.to("bool"), base, 1), base * base
    return result


COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    "eq": equal,
    "ne": lambda a, b: negation(equal(a, b)),
    "lt": less,
    "gt": lambda a, b: less(b, a),
    "le": lambda a, b: apply("less_equal", a, b),
    "ge": lambda a, b: apply("less_equal", b, a),
}
