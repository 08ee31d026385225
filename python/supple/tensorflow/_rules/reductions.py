"""Reductions, scans, softmax and its losses."""

import math
from collections.abc import Callable, Sequence

from supple._adapters.building import (
    apply,
    equal,
    flat,
    is_float,
    is_within,
    less,
    padded,
    positions,
    refuse_if,
    where,
    widen,
)
from supple._adapters.formulas import is_finite, is_nan, negation
from supple._native import Value, ops
from supple.tensorflow._rules.registry import Op, rule
from supple.tensorflow._rules.shapes import Stretched

_Reduction = Callable[[Value, Sequence[int]], Value]


def _by(name: str) -> _Reduction:
    return lambda x, axes: ops.reduce(name, x, axes)


_REDUCTIONS: dict[str, _Reduction] = {
    "Prod": _by("mul"),
    "Min All": _by("min"),
    "Max Any": _by("max"),
    "Mean": ops.reduce_mean,
    "EuclideanNorm": lambda x, axes: apply("sqrt", ops.reduce("add", widen(x) * widen(x), axes)),
}


def _reduce(op: Op, reduction: _Reduction, x: Value, given: Value) -> Value:
    axes = sorted({op.axis(axis, x.rank) for axis in op.integers(given)})
    result = reduction(x, axes)
    return result if op["keep_dims"] else ops.squeeze(result, axes)


def _register(names: str, reduction: _Reduction) -> None:
    rule(names)(lambda op, x, axes: _reduce(op, reduction, x, axes))


for _names, _reduction in _REDUCTIONS.items():
    _register(_names, _reduction)


@rule("Sum", takes=(Stretched,))
def _sum(op: Op, x: Value, axes: Value | Stretched) -> Value:
    if isinstance(axes, Value):
        return _reduce(op, _by("add"), x, axes)
    refuse_if(not isinstance(x, Value) or not axes.may_keep_axes(op.node), "only a call can tell its rank")
    # The shapes may be those of a batch of matrices.
    rest = x.shape[len(axes.whole) :]
    return ops.sum_to(op.require_shape(x, [*axes.whole, *rest]), [*axes.part, *rest])


@rule("ArgMax ArgMin")
def _extreme(op: Op, x: Value, given: Value) -> Value:
    axis, name = op.axis(given, x.rank), op.node.op[3:].lower()
    if is_float(x.dtype):  # NaN never wins.
        x = where(is_nan(x), x.like(-math.inf if name == "max" else math.inf), x)
    return ops.squeeze(ops.arg_extreme(name, x, axis), [axis])


@rule("Cumsum Cumprod")
def _scan(op: Op, x: Value, given: Value) -> Value:
    axis, is_sum = op.axis(given, x.rank), op.node.op == "Cumsum"
    x = ops.flip(x, axis) if op["reverse"] else x
    x = padded(x, axis, 1, -1, 0 if is_sum else 1) if op["exclusive"] else x
    x = ops.cumulative("add" if is_sum else "mul", x, axis)
    return ops.flip(x, axis) if op["reverse"] else x


@rule("TopKV2")
def _top(op: Op, x: Value, given: Value) -> list[Value]:
    count = op.shape(given)[0]
    op.graph.require_at_most(count, x.shape[-1], "k is more than the length of the last axis")
    places = ops.sorted_positions(x, x.rank - 1, count, True)
    return [ops.gather_elements(x, places, -1), places]


@rule("InTopKV2")
def _in_top(op: Op, scores: Value, targets: Value, count: Value) -> Value:
    targets = ops.unsqueeze(op.require_shape(targets, scores.shape[:1]).to("int64"), [1])
    is_valid = is_within(targets, scores.shape[1])
    own = ops.gather_elements(scores, where(is_valid, targets, 0), 1)
    above = ops.reduce("add", less(own, scores).to("int64"), [1])
    is_valid = apply("and", is_valid, ops.reduce("min", is_finite(scores), [1]))
    return flat(apply("and", is_valid, less(above, count.to("int64"))))


@rule("UpperBound LowerBound")
def _bound(op: Op, ordered: Value, sought: Value) -> Value:
    if op.node.op == "UpperBound":
        return ops.search_sorted(ordered, sought)
    opposite = (lambda x: -x) if is_float(sought.dtype) else negation
    return op.graph.integer(ordered.shape[1]) - ops.search_sorted(
        opposite(ops.flip(ordered, 1)), opposite(sought)
    )


@rule("Bucketize")
def _bucketize(op: Op, x: Value) -> Value:
    x = x if is_float(x.dtype) else x.to("float32")
    edges = op.constant(op["boundaries"], "float32").to(x.dtype)
    return ops.reshape(ops.search_sorted(edges, flat(x)), x.shape)


rule("Softmax")(lambda op, x: ops.softmax(x, [-1]))
rule("LogSoftmax")(lambda op, x: ops.log_softmax(x, [-1]))
rule("L2Loss")(lambda op, x: ops.reshape(ops.reduce("add", widen(x) * widen(x), range(x.rank)), []) * 0.5)


@rule("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(op: Op, logits: Value, labels: Value) -> list[Value]:
    logits = widen(ops.broadcast_to(logits, op.graph.broadcast_shapes(logits.shape, labels.shape)))
    losses = -ops.reduce("add", widen(labels) * ops.log_softmax(logits, [1]), [1])
    return [flat(losses), ops.softmax(logits, [1]) - widen(labels)]


@rule("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(op: Op, logits: Value, labels: Value) -> list[Value]:
    labels = op.indices(op.require_shape(labels, logits.shape[:1]), logits.shape[1])
    is_label = equal(positions(op.graph, logits.shape, 1), ops.unsqueeze(labels, [1]))
    losses = -ops.reduce("add", where(is_label, ops.log_softmax(widen(logits), [1]), 0), [1])
    return [flat(losses), ops.softmax(widen(logits), [1]) - is_label.to(losses.dtype)]
