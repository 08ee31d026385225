"""Arithmetic, comparisons and conversions."""

import math
from collections.abc import Callable

import numpy as np
from jax import lax

from supple._adapters import formulas
from supple._adapters.building import apply, clamp, equal, is_float, less, refuse_if, where, widen
from supple._adapters.formulas import bits_in, is_nan, scalar_op
from supple._native import Value, ops
from supple.jax._arrays import is_key
from supple.jax._rules.registry import Op, rule


def _divide(x: Value, y: Value) -> Value:
    """An integer over 0 has all its bits set."""
    if is_float(x.dtype):
        return x / y
    return where(equal(y, 0), apply("not", x.like(0)), x / where(equal(y, 0), y.like(1), y))


def _remainder(x: Value, y: Value) -> Value:
    if is_float(x.dtype):
        return apply("rem", x, y)
    return where(equal(y, 0), x, apply("rem", x, where(equal(y, 0), y.like(1), y)))


def _unsigned(x: Value) -> Value:
    return ops.bitcast(x, f"uint{bits_in(x.dtype)}")


def _shift_right(kind: str) -> Callable[[Value, Value], Value]:
    def shift(x: Value, y: Value) -> Value:
        own = f"{kind}{bits_in(x.dtype)}"
        return ops.bitcast(apply("shift_right", ops.bitcast(x, own), ops.bitcast(y, own)), x.dtype)

    return shift


def _shifted(x: Value) -> Value:
    """To the right by each count below its width, along a new last axis."""
    return apply(
        "shift_right",
        ops.unsqueeze(_unsigned(x), [-1]),
        x.graph.iota(bits_in(x.dtype)).to(_unsigned(x).dtype),
    )


def _count(truths: Value) -> Value:
    return ops.squeeze(ops.reduce("add", truths.to("int32"), [-1]), [-1])


def in_total_order(x: Value) -> Value:
    """Integers that are ordered as the floats are, with -0 below 0 and each NaN beyond an infinity."""
    if not is_float(x.dtype):
        return x
    bits = ops.bitcast(x, f"int{bits_in(x.dtype)}")
    return where(
        less(bits, 0),
        apply("xor", apply("not", bits), apply("shift_left", bits.like(1), bits.like(bits_in(x.dtype) - 1))),
        bits,
    )


def _totally(comparison: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda a, b: comparison(in_total_order(a), in_total_order(b))


def _on_truths(name: str, usual: str) -> Callable[[Value, Value], Value]:
    return lambda a, b: apply(name if a.dtype == "bool" else usual, a, b)


# Each takes its operands widened.
_FORMULAS: dict[str, Callable[..., Value]] = {
    **{
        name: scalar_op(name)
        for name in f"{formulas.ELEMENTARY} sub min max floor ceil and or xor not shift_left".split()
    },
    **{name: formulas.COMPARISONS[name] for name in ("lt", "gt", "le", "ge")},
    **{f"{name}_to": _totally(formulas.COMPARISONS[name]) for name in ("eq", "lt", "le")},
    "add add_any": _on_truths("or", "add"),
    "div": _divide,
    "rem": _remainder,
    "pow": lambda x, y: ops.power(x, y) if is_float(x.dtype) else formulas.wrapping_power(x, y),
    "square": lambda x: x * x,
    "rsqrt": lambda x: 1 / apply("sqrt", x),
    "cbrt": lambda x: formulas.copy_sign(
        ops.power(apply("abs", x).to("float64"), x.to("float64").like(1 / 3)), x
    ),
    "exp2": lambda x: ops.power(x.like(2), x),
    "logistic": ops.sigmoid,
    "sign": ops.sign,
    "atan2": formulas.atan2,
    "erfc": ops.erfc,
    "erf_inv": ops.inverse_erf,
    "lgamma": ops.log_gamma,
    "digamma": ops.digamma,
    "is_finite": formulas.is_finite,
    "clamp": lambda least, x, most: clamp(x, least, most),
    "shift_right_logical": _shift_right("uint"),
    "shift_right_arithmetic": _shift_right("int"),
    "population_count": lambda x: _count(apply("and", (bits := _shifted(x)), bits.like(1))),
    "clz": lambda x: _count(equal(_shifted(x), 0)),
}


def _register(names: str, formula: Callable[..., Value]) -> None:
    rule(names)(lambda op, *operands: formula(*map(widen, operands)))


for _names, _formula in _FORMULAS.items():
    _register(_names, _formula)

rule("mul")(lambda op, a, b: _on_truths("and", "mul")(widen(a.to(op.dtype)), widen(b.to(op.dtype))))
rule("bitcast_convert_type")(lambda op, x: formulas.reinterpret(x, op.dtype))
rule("copy stop_gradient name stage")(lambda op, x: x)
rule("optimization_barrier")(lambda op, *operands: list(operands))
rule("dim_as_value")(lambda op: op.graph.integer(op.translation.sizes([op["dim"]])[0]))


@rule("convert_element_type")
def _convert(op: Op, x: Value) -> Value:
    """A float beyond the range of an integer saturates."""
    if not is_float(x.dtype) or "int" not in op.dtype or op.dtype in ("int32", "int64"):
        return x
    return clamp(
        x.to("float64" if bits_in(op.dtype) > 16 else "float32"),
        np.iinfo(op.dtype).min,
        np.iinfo(op.dtype).max,
    )


@rule("device_put")
def _put(op: Op, *operands: Value) -> list[Value]:
    refuse_if(any(device is not None for device in op["devices"]), "it names a device")
    return list(operands)


@rule("eq ne")
def _is_equal(op: Op, a: Value, b: Value) -> Value:
    same = equal(a, b)
    same = ops.squeeze(ops.reduce("min", same, [-1]), [-1]) if is_key(op.node.inputs[0].aval) else same
    return same if op.node.name == "eq" else apply("not", same)


@rule("round")
def _round(op: Op, x: Value) -> Value:
    is_to_even = op["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN
    return apply("round", widen(x)) if is_to_even else formulas.round_away(widen(x))


@rule("integer_pow")
def _integer_power(op: Op, x: Value) -> Value:
    x, result = widen(x), None
    for digit in f"{abs(op['y']):b}"[::-1]:
        if digit == "1":
            result = x if result is None else result * x
        x = x * x
    result = ops.broadcast_to(x.like(1), x.shape) if result is None else result
    return 1 / result if op["y"] < 0 else result


@rule("select_n")
def _select(op: Op, which: Value, *choices: Value) -> Value:
    which = ops.unsqueeze(which, [-1]) if is_key(op.node.outputs[0].aval) else which
    result = choices[0]
    for number, choice in enumerate(choices[1:], 1):
        result = where(
            which if which.dtype == "bool" else less(which.like(number - 1), which), choice, result
        )
    return ops.broadcast_to(result, op.shape)


@rule("nextafter")
def _next_after(op: Op, x: Value, goal: Value) -> Value:
    bits = _unsigned(x)
    moved = ops.bitcast(where(equal(less(x, goal), less(x.like(0), x)), bits + 1, bits - 1), x.dtype)
    least = ops.bitcast(bits.like(1), x.dtype)
    moved = where(equal(x, 0), where(less(goal, 0), -least, least), moved)
    return where(is_nan(apply("max", x, goal)), x.like(math.nan), where(equal(x, goal), goal, moved))


@rule("reduce_precision")
def _reduce_precision(op: Op, x: Value) -> Value:
    formats = {(5, 10): "float16", (8, 7): "bfloat16", (8, 23): "float32", (11, 52): "float64"}
    dtype = formats.get((op["exponent_bits"], op["mantissa_bits"]))
    # It flushes what float16 would keep as subnormal.
    refuse_if(dtype is None or (dtype == "float16" != x.dtype), "it rounds to a format that no type has")
    return x.to(dtype or x.dtype)
