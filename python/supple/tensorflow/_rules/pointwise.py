"""Arithmetic, comparisons and activations, and their gradients."""

import math
from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any

from supple._adapters import formulas
from supple._adapters.building import apply, clamp, equal, filled, is_float, less, refuse_if, where, widen
from supple._adapters.formulas import negation, rounding, scalar_op
from supple._native import Value, ops
from supple.tensorflow._items import Items
from supple.tensorflow._rules.lists import add_lists
from supple.tensorflow._rules.registry import Op, rule

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _is_positive(x: Value) -> Value:
    return less(x.like(0), x)


def _unless_zero(x: Value, result: Value) -> Value:
    return where(equal(x, 0), x.like(0), result)


def _floor_divide(x: Value, y: Value) -> Value:
    return apply("floor", x / y) if is_float(x.dtype) else formulas.floor_quotient(x, y)


def _power(x: Value, y: Value) -> Value:
    if is_float(x.dtype):
        return ops.power(x, y)
    ops.require_between(less(y, 0).to("int64"), 0, 0, "an integer is raised to a negative power")
    return formulas.wrapping_power(x, y)


def _shift(name: str) -> Callable[[Value, Value], Value]:
    return lambda x, y: apply(name, x, clamp(y, 0, formulas.bits_in(x.dtype) - 1))


def _elu(x: Value) -> Value:
    return where(less(x, 0), apply("expm1", x), x)


# Each takes its operands widened.
_FORMULAS: dict[str, Callable[..., Value]] = {
    **{name.capitalize(): scalar_op(name) for name in formulas.ELEMENTARY.split()},
    "Add AddV2": scalar_op("add"),
    "Sub": scalar_op("sub"),
    "Mul": scalar_op("mul"),
    "Div RealDiv": scalar_op("div"),
    "TruncateDiv": lambda x, y: rounding(formulas.truncate)(x / y),
    "FloorDiv": _floor_divide,
    "Mod TruncateMod": scalar_op("rem"),
    "FloorMod": ops.floor_mod,
    "Pow": _power,
    "Minimum": scalar_op("min"),
    "Maximum": scalar_op("max"),
    "ClipByValue": lambda x, least, most: apply("max", apply("min", x, most), least),
    "DivNoNan": lambda x, y: _unless_zero(y, x / y),
    "MulNoNan": lambda x, y: _unless_zero(y, x * y),
    "Xdivy": lambda x, y: _unless_zero(x, x / y),
    "Xlogy": lambda x, y: _unless_zero(x, x * apply("log", y)),
    "Xlog1py": lambda x, y: _unless_zero(x, x * apply("log1p", y)),
    "Square": lambda x: x * x,
    "SquaredDifference": lambda x, y: (x - y) * (x - y),
    "Reciprocal Inv": lambda x: 1 / x,
    "Rsqrt": lambda x: 1 / apply("sqrt", x),
    "Sign": ops.sign,
    "Floor": rounding(scalar_op("floor")),
    "Ceil": rounding(scalar_op("ceil")),
    "Round Rint": rounding(scalar_op("round")),
    "Atan2": formulas.atan2,
    "Erfc": ops.erfc,
    "Erfinv": ops.inverse_erf,
    "Lgamma": ops.log_gamma,
    "Digamma": ops.digamma,
    "IsNan": formulas.is_nan,
    "IsInf": lambda x: equal(apply("abs", x), math.inf),
    "IsFinite": formulas.is_finite,
    "Equal": formulas.COMPARISONS["eq"],
    "NotEqual": formulas.COMPARISONS["ne"],
    "Less": formulas.COMPARISONS["lt"],
    "LessEqual": formulas.COMPARISONS["le"],
    "Greater": formulas.COMPARISONS["gt"],
    "GreaterEqual": formulas.COMPARISONS["ge"],
    "LogicalAnd BitwiseAnd": scalar_op("and"),
    "LogicalOr BitwiseOr": scalar_op("or"),
    "BitwiseXor": scalar_op("xor"),
    "LogicalNot Invert": negation,
    "LeftShift": _shift("shift_left"),
    "RightShift": _shift("shift_right"),
    "SelectV2": where,
    "Relu": ops.relu,
    "Relu6": lambda x: clamp(x, 0, 6),
    "Elu": _elu,
    "Selu": lambda x: where(less(x, 0), apply("expm1", x) * _SELU_ALPHA, x) * _SELU_SCALE,
    "Sigmoid": ops.sigmoid,
    "Softplus": ops.softplus,
    "Softsign": lambda x: x / (1 + apply("abs", x)),
}
# The same for operands of one shape. `g` is the gradient of `y`, which is the function of `x`.
_GRADIENTS: dict[str, Callable[[Value, Value], Value]] = {
    "TanhGrad": lambda y, g: g * (1 - y * y),
    "SigmoidGrad": lambda y, g: g * y * (1 - y),
    "SqrtGrad": lambda y, g: g * 0.5 / y,
    "RsqrtGrad": lambda y, g: (g * y) * (y * y) * -0.5,
    "ReciprocalGrad InvGrad": lambda y, g: -g * y * y,
    "ReluGrad": lambda g, x: g * _is_positive(x).to(g.dtype),
    "Relu6Grad": lambda g, x: g * apply("and", _is_positive(x), less(x, 6)).to(g.dtype),
    "EluGrad": lambda g, y: where(less(y, 0), g * (y + 1), g),
    "SeluGrad": lambda g, y: g * where(less(y, 0), y + _SELU_SCALE * _SELU_ALPHA, _SELU_SCALE),
    "SoftplusGrad": lambda g, x: g * ops.sigmoid(x),
    "SoftsignGrad": lambda g, x: g / ((1 + apply("abs", x)) * (1 + apply("abs", x))),
}


def _register(names: str, formula: Callable[..., Value], is_alike: bool) -> None:
    @rule(names)
    def build(op: Op, *operands: Value) -> Value:
        if is_alike:
            op.require_shape(operands[1], operands[0].shape)
        return formula(*map(widen, operands))


for _table in (_FORMULAS, _GRADIENTS):
    for _names, _formula in _table.items():
        _register(_names, _formula, _table is _GRADIENTS)

rule("LeakyRelu")(lambda op, x: where(_is_positive(x), widen(x), widen(x) * op["alpha"]))
rule("LeakyReluGrad")(lambda op, g, x: where(_is_positive(x), widen(g), widen(g) * op["alpha"]))
rule("ApproximateEqual")(lambda op, x, y: less(apply("abs", x - y), op["tolerance"]))
rule("OnesLike")(lambda op, x: filled(op.graph, 1, x.dtype, x.shape))
rule("Identity Snapshot")(lambda op, x: x)


@rule("ZerosLike", takes=(Items,))
def _zeros(op: Op, x: Value | Items) -> Value | Items:
    return (
        filled(op.graph, 0, x.dtype, x.shape) if isinstance(x, Value) else Items(x.dtype, x.length, x.shape)
    )


@rule("AddN", takes=(Items,))
def _sum(op: Op, *terms: Any) -> Any:
    if isinstance(terms[0], Items):
        return reduce(lambda a, b: add_lists(op, a, b), terms)
    return reduce(add, [widen(op.require_shape(term, terms[0].shape)) for term in terms])


@rule("Cast")
def _cast(op: Op, x: Value) -> Value:
    refuse_if(op["Truncate"], "it truncates")
    return x


rule("Bitcast")(lambda op, x: formulas.reinterpret(x, op.dtype))


@rule("Select")
def _select_rows(op: Op, condition: Value, x: Value, y: Value) -> Value:
    op.require_shape(condition, x.shape[: condition.rank] if condition.rank <= 1 else x.shape)
    return where(ops.unsqueeze(condition, range(condition.rank, x.rank)), x, op.require_shape(y, x.shape))


@rule("CheckNumerics CheckNumericsV2")
def _check_numerics(op: Op, x: Value) -> Value:
    ops.require_between(
        formulas.is_finite(x).to("int64"), 1, 1, f"{op['message']} : Tensor had NaN or Inf values"
    )
    return x
