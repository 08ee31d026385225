"""Operators on each element. In a framework's function, `t`, `j` and `tf` are its module."""

from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from supple.audit._catalogue.entry import (
    ANY,
    FLOAT,
    INTEGERS,
    NUMBERS,
    ROWS,
    Data,
    Entry,
    Operand,
    between,
    one,
    two,
)


def _named(name: str, operands: Any, common: str, **options: Any) -> Entry:
    """An operator that has one name in all three frameworks."""
    return Entry(name, operands, common, f"numpy.{common}", f"math.{common}", **options)


def _divisible(data: Data, *shape: int) -> list[Operand]:
    return [data.normal(*shape), data.uniform(1, 9, *shape)]


def _shifted(data: Data, *shape: int) -> list[Operand]:
    return [data.uniform(0, 200, *shape), data.uniform(0, 7, *shape)]


def _with_infinities(data: Data, *shape: int) -> list[Operand]:
    values = data.normal(*shape)
    return [np.where(values > 1, np.inf, values).astype(data.dtype)]


def _mean(_: Any, a: Any, b: Any) -> Any:
    return (a + b) / 2


def _cast(source: str, target: str, code: int, operands: Any = one) -> Entry:
    return Entry(
        f"Cast {source} to {target}",
        operands,
        lambda t, x: x.to(getattr(t, target)),
        lambda j, x: x.astype(target),
        lambda tf, x: tf.cast(x, target),
        {"to": code},
        dtypes=(source,),
    )


_function = partial(_named, keeps_nan=True)
_activation = partial(Entry, operands=one, keeps_nan=True)
_POSITIVE = between(0.01, 20)
_WITHIN_ONE = between(-0.95, 0.95)
_BOOL = ("bool",)
_UNSIGNED = ("uint32", "uint8", "uint64")

FUNCTIONS = [
    _function("Abs", one, "abs", dtypes=NUMBERS),
    _function("Acos", _WITHIN_ONE, "acos"),
    _function("Acosh", between(1.05, 20), "acosh"),
    _function("Asin", _WITHIN_ONE, "asin"),
    _function("Asinh", one, "asinh"),
    _function("Atan", one, "atan"),
    _function("Atanh", _WITHIN_ONE, "atanh"),
    _function("Ceil", one, "ceil"),
    _function("Cos", between(-10, 10), "cos"),
    _function("Cosh", one, "cosh"),
    Entry("Erf", one, "erf", "lax.erf", "math.erf", keeps_nan=True),
    _function("Exp", one, "exp"),
    _function("Floor", one, "floor"),
    Entry("IsInf", _with_infinities, "isinf", "numpy.isinf", "math.is_inf", keeps_nan=True),
    Entry("IsNaN", one, "isnan", "numpy.isnan", "math.is_nan", keeps_nan=True),
    _function("Log", _POSITIVE, "log"),
    _function("Neg", one, "negative", dtypes=NUMBERS),
    _function("Reciprocal", _POSITIVE, "reciprocal"),
    _function("Round", between(-9, 9), "round"),
    _named("Sign", one, "sign", dtypes=NUMBERS),
    _function("Sin", between(-10, 10), "sin"),
    _function("Sinh", one, "sinh"),
    _function("Sqrt", _POSITIVE, "sqrt"),
    _function("Tan", between(-1.4, 1.4), "tan"),
    _function("Tanh", one, "tanh"),
    _cast("float32", "float16", TensorProto.FLOAT16),
    _cast("float32", "bfloat16", TensorProto.BFLOAT16),
    _cast("float16", "float32", TensorProto.FLOAT),
    _cast("float32", "int32", TensorProto.INT32, between(-99, 99)),
    _cast("int64", "float32", TensorProto.FLOAT),
    _cast("float32", "bool", TensorProto.BOOL),
    Entry(
        "CastLike",
        lambda d, m, n: [d.normal(m, n), np.zeros(1, np.float64)],
        lambda t, x, like: x.type_as(like),
        lambda j, x, like: x.astype(like.dtype),
        lambda tf, x, like: tf.cast(x, like.dtype),
        dtypes=("float32", "float16", "int32"),
    ),
]

ACTIVATIONS = [
    _activation("Celu", torch="celu", jax="nn.celu", dtypes=FLOAT),
    Entry(
        "Clip",
        lambda d, m, n: [d.normal(m, n), d.scalar(-1), d.scalar(1)],
        lambda t, x: x.clamp(-1, 1),
        lambda j, x: x.clip(-1, 1),
        lambda tf, x: tf.clip_by_value(x, -1, 1),
        dtypes=NUMBERS,
        keeps_nan=True,
    ),
    _activation("Elu", torch="nn.functional.elu", jax="nn.elu", tensorflow="nn.elu"),
    _activation(
        "Gelu", torch="nn.functional.gelu", jax=lambda j, x: j.nn.gelu(x, False), tensorflow="nn.gelu"
    ),
    _activation(
        "Gelu tanh",
        torch=lambda t, x: t.nn.functional.gelu(x, approximate="tanh"),
        jax="nn.gelu",
        tensorflow=lambda tf, x: tf.nn.gelu(x, True),
        attributes={"approximate": "tanh"},
    ),
    _activation(
        "HardSigmoid", torch="nn.functional.hardsigmoid", jax="nn.hard_sigmoid", attributes={"alpha": 1 / 6}
    ),
    _activation("HardSwish", torch="nn.functional.hardswish", jax="nn.hard_swish"),
    _activation(
        "LeakyRelu",
        torch="nn.functional.leaky_relu",
        jax="nn.leaky_relu",
        tensorflow=lambda tf, x: tf.nn.leaky_relu(x, 0.01),
    ),
    _activation("Mish", torch="nn.functional.mish", jax="nn.mish"),
    Entry("PRelu", lambda d, m, n: [d.normal(m, n), d.weight(n)], "prelu", sizes=ROWS, keeps_nan=True),
    _activation("Relu", torch="relu", jax="nn.relu", tensorflow="nn.relu", dtypes=NUMBERS),
    _activation("Selu", torch="selu", jax="nn.selu", tensorflow="nn.selu"),
    Entry("Shrink", one, "nn.functional.softshrink", attributes={"bias": 0.5}),
    _activation("Sigmoid", torch="sigmoid", jax="nn.sigmoid", tensorflow="sigmoid"),
    _activation("Softplus", torch="nn.functional.softplus", jax="nn.softplus", tensorflow="nn.softplus"),
    _activation("Softsign", torch="nn.functional.softsign", jax="nn.soft_sign", tensorflow="nn.softsign"),
    _activation("Swish", torch="nn.functional.silu", jax="nn.silu", tensorflow="nn.silu", opset=24),
    Entry("ThresholdedRelu", one, lambda t, x: t.threshold(x, 1, 0)),
]

ARITHMETIC = [
    _function("Add", two, "add", dtypes=(*NUMBERS, "int8")),
    _named("Add a row", lambda d, m, n: [d.normal(m, n), d.normal(n)], "add", dtypes=FLOAT),
    _named("Add a column to a row", lambda d, m, n: [d.normal(m, 1), d.normal(1, n)], "add", dtypes=FLOAT),
    _function("Sub", two, "subtract", dtypes=NUMBERS),
    _function("Mul", two, "multiply", dtypes=NUMBERS),
    _function("Div", _divisible, "divide"),
    Entry(
        "Div of integers",
        _divisible,
        lambda t, a, b: t.div(a, b, rounding_mode="trunc"),
        "lax.div",
        "truncatediv",
        dtypes=INTEGERS,
    ),
    Entry("Mod", _divisible, "remainder", "numpy.mod", "math.floormod", dtypes=INTEGERS),
    Entry("Mod of floats", _divisible, "fmod", "numpy.fmod", "truncatemod", {"fmod": 1}),
    _function("Pow", lambda d, m, n: [d.uniform(0.1, 4, m, n), d.normal(m, n)], "pow"),
    Entry(
        "Pow by a constant",
        lambda d, m, n: [d.normal(m, n), d.scalar(3)],
        lambda t, x: x**3,
        lambda j, x: x**3,
        lambda tf, x: x**3,
    ),
    _function("Max", two, "maximum", dtypes=NUMBERS),
    _function("Min", two, "minimum", dtypes=NUMBERS),
    Entry(
        "Sum",
        lambda d, m, n: [*two(d, m, n), d.normal(m, n)],
        lambda t, a, b, c: a + b + c,
        lambda j, a, b, c: a + b + c,
        lambda tf, *terms: tf.add_n(terms),
    ),
    Entry("Mean", two, _mean, _mean, _mean),
    Entry("Equal", two, "eq", "numpy.equal", "equal", dtypes=ANY),
    _function("Greater", two, "greater", dtypes=NUMBERS),
    _function("GreaterOrEqual", two, "greater_equal", dtypes=NUMBERS),
    _function("Less", two, "less", dtypes=NUMBERS),
    _function("LessOrEqual", two, "less_equal", dtypes=NUMBERS),
    _named("And", two, "logical_and", dtypes=_BOOL),
    _named("Or", two, "logical_or", dtypes=_BOOL),
    _named("Xor", two, "logical_xor", dtypes=_BOOL),
    _named("Not", one, "logical_not", dtypes=_BOOL),
    Entry("BitwiseAnd", two, "bitwise_and", "numpy.bitwise_and", "bitwise.bitwise_and", dtypes=INTEGERS),
    Entry("BitwiseOr", two, "bitwise_or", "numpy.bitwise_or", "bitwise.bitwise_or", dtypes=INTEGERS),
    Entry("BitwiseXor", two, "bitwise_xor", "numpy.bitwise_xor", "bitwise.bitwise_xor", dtypes=INTEGERS),
    Entry("BitwiseNot", one, "bitwise_not", "numpy.invert", "bitwise.invert", dtypes=INTEGERS),
    *(
        Entry(
            f"BitShift {side}",
            _shifted,
            f"bitwise_{side}_shift",
            f"numpy.{side}_shift",
            f"bitwise.{side}_shift",
            {"direction": side.upper()},
            dtypes=_UNSIGNED,
        )
        for side in ("left", "right")
    ),
    Entry(
        "BitCast",
        one,
        lambda t, x: x.view(t.int32),
        lambda j, x: x.view("int32"),
        lambda tf, x: tf.bitcast(x, "int32"),
        {"to": TensorProto.INT32},
        dtypes=FLOAT,
        opset=26,
        is_timed=False,
    ),
    Entry(
        "Where", lambda d, m, n: [d.flags(m, n), *two(d, m, n)], "where", "numpy.where", "where", dtypes=ANY
    ),
]
