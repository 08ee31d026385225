"""Ops whose indices are data."""

from math import prod

import tensorflow as tf

from supple._adapters.building import (
    Dim,
    equal,
    filled,
    flat,
    item,
    less,
    padded,
    positions,
    refuse_if,
    where,
    widen,
    with_size,
)
from supple._errors import ModelError
from supple._native import Value, ops
from supple.tensorflow._rules.registry import Op, rule

_COMBINERS = {
    "Update": "",
    "Add": "add",
    "Sub": "add",
    "Sum": "add",
    "Prod": "mul",
    "Min": "min",
    "Max": "max",
}


@rule("Gather GatherV2")
def _gather(op: Op, x: Value, given: Value, given_axis: Value | None = None) -> Value:
    axis = op.axis(0 if given_axis is None else given_axis, x.rank)
    indices = op.indices(given, x.shape[axis])
    shared = op["batch_dims"] or 0
    shared += indices.rank if shared < 0 else 0
    if shared == 0:
        return ops.gather(x, [indices], axis)
    op.require_shape(indices, [*x.shape[:shared], *indices.shape[shared:]])
    batches = [
        ops.broadcast_to(positions(op.graph, indices.shape, one), indices.shape) for one in range(shared)
    ]
    found = ops.gather(ops.move_axis(x, axis, shared), [*batches, indices], 0)
    between = range(indices.rank, indices.rank + axis - shared)
    return ops.transpose(
        found, [*range(shared), *between, *range(shared, indices.rank), *range(between.stop, found.rank)]
    )


def _subscripts(op: Op, indices: Value, shape: list[Dim]) -> list[Value]:
    (count,) = op.fixed(indices.shape[-1:])
    refuse_if(count == 0, "it has no subscripts")
    if count > len(shape):
        raise ModelError(f"it has {count} subscripts for a tensor of rank {len(shape)}")
    return [op.indices(item(indices, axis, -1), shape[axis]) for axis in range(count)]


rule("GatherNd")(lambda op, x, indices: ops.gather(x, _subscripts(op, indices, x.shape), 0))


@rule(" ".join(f"TensorScatter{kind}" for kind in ("Update", "Add", "Sub", "Min", "Max")))
def _scatter(op: Op, x: Value, indices: Value, updates: Value) -> Value:
    refuse_if(indices.rank < 2 or op["bad_indices_policy"] == "IGNORE", "its indices are of an unusual kind")
    kind = op.node.op.removeprefix("TensorScatter").replace("ScatterNd", "Add")
    kind = "Max" if x.dtype == "bool" and kind == "Add" else kind
    updates = -updates if kind == "Sub" else updates
    return ops.scatter(x, _subscripts(op, indices, x.shape), updates, 0, _COMBINERS[kind])


@rule("ScatterNd")
def _scatter_into_zeros(op: Op, indices: Value, updates: Value, shape: Value) -> Value:
    return _scatter(op, filled(op.graph, 0, op.dtype, op.shape(shape)), indices, updates)


@rule("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMin UnsortedSegmentMax")
def _segments(op: Op, x: Value, given: Value, given_count: Value) -> Value:
    kind, count = op.node.op.removeprefix("UnsortedSegment"), op.shape(given_count)[0]
    dtype = tf.as_dtype(x.dtype)
    start = op.constant({"Sum": 0, "Prod": 1, "Min": dtype.max, "Max": dtype.min}[kind], x.dtype)
    # Negative segments are dropped: they go to one more row.
    ids = op.require_shape(given, x.shape[: given.rank]).to("int64")
    op.indices(where(less(ids, 0), ids.like(0), ids + 1), count + 1)
    rows = ops.broadcast_to(widen(start), [count + 1, *x.shape[given.rank :]])
    combined = ops.scatter(
        rows, [where(less(ids, 0), op.graph.integer(count), ids)], widen(x), 0, _COMBINERS[kind]
    )
    return padded(combined, 0, 0, -1)


@rule("OneHot")
def _one_hot(op: Op, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    axis = op.axis(op["axis"], indices.rank + 1)
    classes = positions(op.graph, with_size([1] * (indices.rank + 1), axis, *op.shape(depth)), axis)
    return where(equal(ops.unsqueeze(indices.to("int64"), [axis]), classes), on, off)


@rule("Bincount DenseBincount")
def _count(op: Op, x: Value, given_size: Value, weights: Value) -> Value:
    refuse_if(not isinstance(prod(weights.shape), int) and weights.rank != x.rank, "it may have no weights")
    size, is_weighted = op.shape(given_size)[0], prod(weights.shape) != 0
    terms = op.require_shape(weights, x.shape) if is_weighted else filled(op.graph, 1, op.dtype, x.shape)
    if op.node.op == "Bincount":
        x, terms = flat(x), flat(terms)
    ops.require_between(less(x, 0).to("int64"), 0, 0, "a value is negative")
    bins = where(less(x.to("int64"), size), x.to("int64"), op.graph.integer(size))
    zeros = filled(op.graph, 0, op.dtype, [*x.shape[:-1], size + 1])
    if op["binary_output"]:
        return padded(
            ops.scatter_elements(zeros, bins, ops.broadcast_to(terms.like(1), x.shape), -1, ""),
            x.rank - 1,
            0,
            -1,
        )
    return padded(ops.scatter_elements(zeros, bins, terms, -1, "add"), x.rank - 1, 0, -1)


@rule("Where")
def _where(op: Op, x: Value) -> Value:
    refuse_if(x.rank == 0, "its operand is a scalar")
    mask = x.to("bool")
    count = op.shape(ops.reduce("add", flat(mask).to("int64"), [0]))[0]
    return ops.transpose(ops.unravel(ops.true_positions(mask, count), x.shape), [1, 0])
