"""Arithmetic, comparisons, casts and reductions."""

import numpy as np

from tests.differential.recipes import recipe
from tests.differential.values import (
    BOOL,
    DTYPES,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT32,
    INT64,
    INTEGERS,
    least,
    require,
)

UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Erf Exp Floor Identity IsInf IsNaN
    Log Neg Not Reciprocal Round Sign Sin Sinh Sqrt Tan Tanh"""
ACTIVATIONS = """Celu Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Relu Relu Relu Selu Shrink Sigmoid Sigmoid
    Softplus Softsign Swish ThresholdedRelu"""
REDUCTIONS = "L1 L2 LogSum LogSumExp Max Max Mean Mean Min Prod Sum Sum SumSquare"


def is_exact(value):
    return value.is_exact


def at_least(draft, x, bound):
    return draft.op("Add", draft.op("Abs", x), draft.constant(bound, x.dtype))


@recipe(8)
def unary(draft):
    operator = draft.choice(UNARY.split())
    x = draft.pick(operator)
    if operator in ("Log", "Sqrt", "Reciprocal", "Acosh"):
        x = at_least(draft, x, 1.5)
    if operator in ("Acos", "Asin", "Atanh"):
        x = draft.op("Softsign", x)
    draft.op(operator, x)


@recipe(7)
def activation(draft):
    operator = draft.choice(ACTIVATIONS.split())
    numbers = {
        name: draft.maybe(draft.choice([0.25, 0.5, 1.5]))
        for name in ("alpha", "beta", "gamma", "lambd", "bias")
    }
    dtypes = [dtype for dtype in draft.dtypes(operator) if dtype in FLOATS or operator == "Relu"]
    # ONNX Runtime's Shrink computes in float32, and its Gelu and HardSwish have float32 constants.
    dtypes = [
        dtype for dtype in dtypes if operator not in ("Shrink", "Gelu", "HardSwish") or dtype != FLOAT64
    ]
    draft.op(operator, draft.pick(dtypes), approximate=draft.maybe("tanh"), **numbers)


@recipe(1)
def prelu(draft):
    x = draft.pick("PRelu")
    draft.op("PRelu", x, draft.fresh(x.dtype, draft.narrower(x.shape)))


@recipe(2)
def clip(draft):
    x = draft.pick("Clip")
    bounds = {name: draft.maybe(draft.elements(x.dtype, (), -2, 2, True)) for name in ("min", "max")}
    require(draft.opset >= 13 or None in bounds.values() or bounds["min"] <= bounds["max"])
    draft.op("Clip", x, **bounds)


@recipe(14)
def arithmetic(draft):
    operator = draft.choice(["Add", "Add", "Sub", "Mul", "Mul"])
    x = draft.pick(operator)
    draft.op(operator, *draft.random.sample([x, draft.partner(x)], 2))


@recipe(3)
def with_a_special_number(draft):
    """The constants that tempt a compiler to rewrite."""
    operator = draft.choice(["Add", "Sub", "Mul", "Div", "Min", "Max"])
    x = draft.pick(operator)
    number = draft.choice([1, 2, 4] if operator == "Div" else [0, 1, 2])
    number *= -1 if x.dtype.kind != "u" and draft.chance(0.3) else 1
    draft.op(operator, x, draft.constant(np.full([1] * draft.between(0, 2), number), x.dtype))


@recipe(4)
def division(draft):
    operator = draft.choice(["Div", "Div", "Mod"])
    x = draft.pick(operator)
    divisor = draft.partner(x)
    if not divisor.holds(lambda y: abs(y) >= 0.25):
        divisor = at_least(draft, divisor, 1)
        divisor = draft.op("Neg", divisor) if x.dtype.kind != "u" and draft.flag() else divisor
    require(divisor.holds(lambda y: y != 0))
    draft.op(operator, x, divisor, fmod=1 if x.dtype in FLOATS else draft.flag())


@recipe(2)
def power(draft):
    x = draft.pick("Pow")
    if x.dtype in FLOATS and draft.flag():
        base = at_least(draft, x, 0.5)
        draft.op("Pow", base, draft.constant(draft.choice([0.5, -0.5, -1, 1.5]), x.dtype))
    else:
        dtype = draft.choice([x.dtype, INT32, INT64]) if draft.opset >= 12 else x.dtype
        shape = draft.choice([(), draft.narrower(x.shape)])
        exponents = draft.fresh(INT64, shape, 0, 3)
        draft.op("Pow", x, draft.source([y.astype(dtype) for y in exponents.arrays], exponents.is_constant))


@recipe(3)
def variadic(draft):
    operator = draft.choice(["Min", "Max", "Sum", "Mean"])
    x = draft.pick(operator)
    other = (lambda: draft.partner(x)) if draft.opset >= 8 else (lambda: draft.operand(x.dtype, x.shape))
    draft.op(operator, x, *(other() for _ in range(draft.between(0, 3))))


@recipe(4)
def comparison(draft):
    operator = draft.choice(["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"])
    x = draft.pick(operator, where=is_exact)
    return draft.op(operator, x, draft.partner(x, where=is_exact))


@recipe(2)
def bits(draft):
    operator = draft.choice(["And", "Or", "Xor", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitShift"])
    x = draft.pick(operator)
    other = (
        draft.fresh(x.dtype, draft.narrower(x.shape), 0, 7) if operator == "BitShift" else draft.partner(x)
    )
    draft.op(operator, x, other, direction=draft.choice(["LEFT", "RIGHT"]))


@recipe(4)
def where(draft):
    x = draft.pick(draft.dtypes("Where", 1))
    draft.op("Where", draft.partner(x, BOOL), *draft.random.sample([x, draft.partner(x)], 2))


@recipe(6)
def cast(draft):
    x = draft.pick("Cast")
    dtype = draft.choice([FLOAT32, draft.favourite, draft.choice(DTYPES)])
    if x.dtype in FLOATS and dtype in INTEGERS:
        # Out of range, the result is undefined.
        limits = np.iinfo(dtype)
        require(x.holds(lambda y: (y.astype(float) >= limits.min) & (y.astype(float) <= limits.max)))
    if draft.opset >= 15 and draft.chance(0.2):
        draft.op("CastLike", x, draft.constant(0, dtype))
    else:
        draft.cast(x, dtype)


@recipe(9)
def reduction(draft):
    operator = "Reduce" + draft.choice(REDUCTIONS.split())
    takes_integers = operator[6:] in ("L1", "Max", "Min", "Prod", "Sum", "SumSquare")
    x = draft.pick(
        [dtype for dtype in draft.dtypes(operator) if takes_integers or dtype in FLOATS], range(1, 6)
    )
    axes = draft.axes(x.rank) if draft.chance(0.85) else None
    # The mean of nothing is undefined.
    require(operator != "ReduceMean" or all(least(x.shape[axis]) > 0 for axis in axes or range(x.rank)))
    x = at_least(draft, x, 0.5) if operator == "ReduceLogSum" else x
    draft.op(operator, x, axes=axes, keepdims=draft.maybe(draft.flag()))


@recipe(2)
def position_of_extremum(draft):
    operator = draft.choice(["ArgMax", "ArgMin"])
    x = draft.pick(operator, range(1, 6), is_exact)
    axis = draft.axis(x.rank)
    require(least(x.shape[axis]) > 0)
    draft.op(operator, x, axis=axis, keepdims=draft.flag(), select_last_index=draft.flag())


@recipe(2)
def running_sum(draft):
    x = draft.pick("CumSum", range(1, 6))
    draft.op("CumSum", x, axis=np.int64(draft.axis(x.rank)), exclusive=draft.flag(), reverse=draft.flag())
