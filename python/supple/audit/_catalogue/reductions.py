"""Operators that combine the elements along an axis."""

from typing import Any

from supple.audit._cases import REALISTIC
from supple.audit._catalogue.entry import FLOAT, MATRIX, NUMBERS, Entry, Spelling, one, one_and, setting

_FULL = {name: sizes for name, sizes in MATRIX.items() if name != "empty"}
_NO_TERMS = {**MATRIX, "no terms": (3, 0)}
_CUBE = {"odd": (3, 7, 5), "one": (1, 1, 1), "empty": (0, 2, 3), REALISTIC: (16, 256, 96)}
_LAST = setting([-1])


def _reduction(name: str, torch: Spelling, jax: Spelling, tensorflow: Spelling, **options: Any) -> Entry:
    """Along the last axis, unless the operands say otherwise."""
    operands = options.pop("operands", one_and(_LAST))
    return Entry(name, operands, torch, jax, tensorflow, {"keepdims": 0}, **options)


def _along(name: str, torch: str, common: str, axis: int | None = -1, **options: Any) -> Entry:
    """One that is a method in PyTorch and in JAX."""
    return _reduction(
        name,
        lambda t, x: getattr(x, torch)(axis),
        lambda j, x: getattr(x, common)(axis),
        lambda tf, x: getattr(tf, f"reduce_{common}")(x, axis),
        **{"operands": one if axis is None else one_and(setting([axis])), **options},
    )


def _position(name: str, function: str, axis: int) -> Entry:
    return Entry(
        name,
        one,
        lambda t, x: getattr(x, function)(axis),
        lambda j, x: getattr(x, function)(axis),
        lambda tf, x: getattr(tf, function)(x, axis),
        {"axis": axis, "keepdims": 0},
        dtypes=("float32", "float16", "int32"),
        sizes=_FULL,
    )


def _running(name: str, function: str, axis: int, low: float, high: float, **options: Any) -> Entry:
    return Entry(
        name,
        lambda d, m, n: [d.uniform(low, high, m, n), setting(axis)],
        lambda t, x: getattr(x, function)(axis),
        lambda j, x: getattr(x, function)(axis),
        lambda tf, x: getattr(tf.math, function)(x, axis),
        **options,
    )


def _softmax(name: str, function: str, axis: int, **options: Any) -> Entry:
    return Entry(
        name,
        one,
        lambda t, x: getattr(x, function)(axis),
        lambda j, x: getattr(j.nn, function)(x, axis),
        lambda tf, x: getattr(tf.nn, function)(x, axis),
        {"axis": axis},
        **options,
    )


REDUCTIONS = [
    _along("ReduceSum", "sum", "sum", dtypes=NUMBERS, sizes=_NO_TERMS, keeps_nan=True),
    _along("ReduceSum of columns", "sum", "sum", 0, dtypes=FLOAT),
    _along("ReduceSum of a middle axis", "sum", "sum", 1, dtypes=FLOAT, sizes=_CUBE),
    _along("ReduceSum of everything", "sum", "sum", None, dtypes=FLOAT),
    _along("ReduceMean", "mean", "mean"),
    _along("ReduceMax", "amax", "max", dtypes=NUMBERS, keeps_nan=True),
    _along("ReduceMax of columns", "amax", "max", 0, dtypes=FLOAT, sizes=_FULL),
    _along("ReduceMin", "amin", "min", dtypes=NUMBERS, keeps_nan=True),
    _along("ReduceMax of flags", "any", "any", dtypes=("bool",)),
    _along("ReduceProd", "prod", "prod", operands=lambda d, m, n: [d.uniform(0.9, 1.1, m, n), _LAST]),
    _reduction(
        "ReduceL1",
        lambda t, x: t.linalg.vector_norm(x, 1, -1),
        lambda j, x: j.numpy.linalg.norm(x, 1, -1),
        lambda tf, x: tf.norm(x, 1, -1),
    ),
    _reduction(
        "ReduceL2",
        lambda t, x: t.linalg.vector_norm(x, 2, -1),
        lambda j, x: j.numpy.linalg.norm(x, 2, -1),
        lambda tf, x: tf.norm(x, 2, -1),
    ),
    _reduction(
        "ReduceLogSum",
        lambda t, x: x.sum(-1).log(),
        lambda j, x: j.numpy.log(x.sum(-1)),
        lambda tf, x: tf.math.log(tf.reduce_sum(x, -1)),
        operands=lambda d, m, n: [d.uniform(2, 4, m, n), _LAST],
    ),
    _reduction(
        "ReduceLogSumExp",
        lambda t, x: x.logsumexp(-1),
        lambda j, x: j.nn.logsumexp(x, -1),
        lambda tf, x: tf.reduce_logsumexp(x, -1),
    ),
    _reduction(
        "ReduceSumSquare",
        lambda t, x: x.square().sum(-1),
        lambda j, x: (x * x).sum(-1),
        lambda tf, x: tf.reduce_sum(tf.square(x), -1),
    ),
    _position("ArgMax", "argmax", -1),
    _position("ArgMax of columns", "argmax", 0),
    _position("ArgMin", "argmin", -1),
    _running("CumSum", "cumsum", -1, -3, 3, dtypes=NUMBERS),
    _running("CumSum of columns", "cumsum", 0, -3, 3, dtypes=FLOAT),
    _running("CumProd", "cumprod", -1, 0.9, 1.1, opset=26),
    _softmax("Softmax", "softmax", -1, keeps_nan=True),
    _softmax("Softmax of a middle axis", "softmax", 1, dtypes=FLOAT, sizes=_CUBE),
    _softmax("LogSoftmax", "log_softmax", -1),
    Entry("Hardmax", one),
]
