"""Arithmetic, comparisons and activations, with PyTorch's promotion of types."""

import math
from collections.abc import Callable
from typing import Any

import torch

from supple._adapters.building import apply, equal, is_float, less, refuse_if, where, widen
from supple._adapters.formulas import (
    COMPARISONS,
    ELEMENTARY,
    atan2,
    copy_sign,
    floor_quotient,
    is_nan,
    is_negative,
    negation,
    rounding,
    scalar_op,
    truncate,
)
from supple._native import Value, ops
from supple.torch._rules.registry import Op, dtype_name, rule


def _sign(x: Value) -> Value:
    return x if x.dtype == "bool" else less(x.like(0), x).to(x.dtype) - less(x, 0).to(x.dtype)


# Each takes its operands in the result's type.
_FORMULAS: dict[str, Callable[..., Value]] = {
    **{name: scalar_op(name) for name in ELEMENTARY.split()},
    **{name: rounding(scalar_op(name)) for name in ("floor", "ceil")},
    **{f"bitwise_{name}": scalar_op(name) for name in ("and", "or", "xor", "not")},
    **{f"logical_{name}": scalar_op(name) for name in ("and", "or", "xor", "not")},
    "bitwise_left_shift": scalar_op("shift_left"),
    "bitwise_right_shift": scalar_op("shift_right"),
    "minimum": scalar_op("min"),
    "maximum": scalar_op("max"),
    "fmin": lambda a, b: where(is_nan(a), b, where(less(b, a), b, a)),
    "fmax": lambda a, b: where(is_nan(a), b, where(less(a, b), b, a)),
    "round.default": rounding(scalar_op("round")),
    "trunc": rounding(truncate),
    "sign": _sign,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / apply("sqrt", x),
    "exp2": lambda x: ops.power(x.like(2), x),
    "log2": lambda x: apply("log", x.to("float64")) / math.log(2),
    "log10": lambda x: apply("log", x.to("float64")) / math.log(10),
    "atan2": atan2,
    "copysign": copy_sign,
    "relu": ops.relu,
    "sigmoid": ops.sigmoid,
    "silu": lambda x: ops.swish(x, 1),
}


def _register_formula(name: str, formula: Callable[..., Value]) -> None:
    rule(name)(lambda op, *operands: formula(*map(op.operand, operands)))


def _register_comparison(name: str, comparison: Callable[[Value, Value], Value]) -> None:
    @rule(f"{name}.Tensor", f"{name}.Scalar")
    def compare(op: Op, a: Value, b: Any) -> Value:
        left, right = op.traced
        stand_in = {torch.SymInt: 1, torch.SymFloat: 1.0, torch.SymBool: True}.get(type(right), right)
        common = dtype_name(torch.result_type(left, stand_in))
        return comparison(op.lift(a, common), op.lift(b, common))


for _name, _formula in _FORMULAS.items():
    _register_formula(_name, _formula)
for _name, _comparison in COMPARISONS.items():
    _register_comparison(_name, _comparison)


rule("mul")(lambda op, a, b: apply("and" if op.dtype == "bool" else "mul", op.factor(a), op.factor(b)))
rule("true_divide", "div.Tensor", "div.Scalar")(lambda op, a, b: op.factor(a) / op.factor(b))


def _scaled(op: Op, x: Any, factor: Any) -> Value:
    return (
        op.operand(x)
        if isinstance(factor, int | float) and factor == 1
        else op.operand(x) * op.factor(factor)
    )


@rule("add.Tensor", "add.Scalar")
def _add(op: Op, a: Any, b: Any, alpha: Any) -> Value:
    return apply("or" if op.dtype == "bool" else "add", op.operand(a), _scaled(op, b, alpha))


@rule("sub.Tensor", "sub.Scalar")
def _subtract(op: Op, a: Any, b: Any, alpha: Any) -> Value:
    return op.operand(a) - _scaled(op, b, alpha)


def _divisor(op: Op, b: Any) -> Value:
    divisor = op.operand(b)
    if not is_float(op.dtype) and not (isinstance(b, int) and b != 0):
        ops.require_between(equal(divisor, 0).to("int64"), 0, 0, "an integer is divided by zero")
    return divisor


@rule("remainder")
def _remainder(op: Op, a: Any, b: Any) -> Value:
    return ops.floor_mod(op.operand(a), _divisor(op, b))


@rule("fmod")
def _fmod(op: Op, a: Any, b: Any) -> Value:
    return apply("rem", op.operand(a), _divisor(op, b))


@rule("div.Tensor_mode", "div.Scalar_mode")
def _divide(op: Op, a: Any, b: Any, mode: str | None) -> Value:
    x, y = op.operand(a), _divisor(op, b)
    if mode is None or (mode == "trunc" and not is_float(op.dtype)):
        return x / y
    if mode == "trunc":
        return truncate((x / y).to(op.dtype))
    if not is_float(op.dtype):
        return floor_quotient(x, y)
    return where(equal(y, 0), x / y, _floor_divide(x, y))


def _floor_divide(x: Value, y: Value) -> Value:
    """As Python does it, so that it agrees with the remainder."""
    remainder = apply("rem", x, y)
    is_short = apply("and", negation(equal(remainder, 0)), apply("xor", less(y, 0), less(remainder, 0)))
    quotient = apply("round", (x - remainder) / y - is_short.to(x.dtype))
    return where(equal(quotient, 0), copy_sign(quotient, x / y), quotient)


@rule("pow")
def _power(op: Op, base: Any, exponent: Any) -> Value:
    x = op.operand(base)
    is_small = isinstance(exponent, int) and exponent < 64
    refuse_if(op.dtype == "bool" or not (is_float(op.dtype) or is_small), "its integers may wrap many times")
    if isinstance(exponent, int | float) and is_float(op.dtype):
        shortcuts: dict[float, Callable[[], Value]] = {
            1: lambda: x,
            2: lambda: x * x,
            3: lambda: x * x * x,
            0.5: lambda: apply("sqrt", x),
            -0.5: lambda: 1 / apply("sqrt", x),
            -1: lambda: 1 / x,
            -2: lambda: 1 / (x * x),
        }
        if exponent in shortcuts:
            return shortcuts[exponent]()
    return ops.power(x, op.operand(exponent))


@rule("clamp")
def _clamp(op: Op, x: Value, low: Any, high: Any) -> Value:
    x = op.operand(x)
    x = x if low is None else apply("max", x, op.operand(low))
    return x if high is None else apply("min", x, op.operand(high))


rule("hardtanh")(_clamp)
rule("isnan")(lambda op, x: is_nan(x))
rule("signbit")(lambda op, x: is_negative(x))


@rule("isinf")
def _is_infinite(op: Op, x: Value) -> Value:
    return equal(apply("abs", x), math.inf) if is_float(x.dtype) else is_nan(x)


@rule("where.self")
def _where(op: Op, condition: Value, a: Value, b: Value) -> Value:
    return where(condition.to("bool"), op.lift(a, op.dtype), op.lift(b, op.dtype))


@rule("gelu")
def _gelu(op: Op, x: Value, approximation: str) -> Value:
    return ops.gelu_tanh(x) if approximation == "tanh" else ops.gelu(x)


@rule("leaky_relu")
def _leaky_relu(op: Op, x: Value, slope: Any) -> Value:
    return where(less(x.like(0), x), widen(x), widen(x) * op.factor(slope))


@rule("elu")
def _elu(op: Op, x: Value, alpha: Any, scale: Any, input_scale: Any) -> Value:
    x = widen(x)
    below = apply("expm1", _scaled(op, x, input_scale)) * op.factor(alpha)
    return _scaled(op, where(less(x.like(0), x), x, below), scale)
