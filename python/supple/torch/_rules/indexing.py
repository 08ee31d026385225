"""Gathers and scatters. Only `x[indices]` takes negative indices."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from supple._adapters.building import is_float, less, refuse_if, where, widen
from supple._native import Value, ops
from supple.torch._rules.registry import Op, at_least_vector, rule

_COMBINERS = {"add": "add", "sum": "add", "multiply": "mul", "prod": "mul", "amax": "max", "amin": "min"}


def _unsigned(op: Op, indices: Value, x: Value, axis: int) -> Value:
    """Moves negative indices out of range, so that they fail the call."""
    indices = indices.to("int64")
    return where(less(indices, 0), op.graph.integer(x.shape[axis]), indices)


@rule("embedding")
def _embedding(op: Op, table: Value, indices: Value, *_: Any) -> Value:
    return ops.gather(table, [_unsigned(op, indices, table, 0)], 0)


@rule("index_select")
def _index_select(op: Op, x: Value, axis: int, indices: Value) -> Value:
    x = at_least_vector(x)
    return op.shaped(ops.gather(x, [_unsigned(op, indices, x, axis)], axis % x.rank))


@rule("gather.default")
def _gather(op: Op, x: Value, axis: int, indices: Value, _sparse: bool) -> Value:
    x = at_least_vector(x)
    return op.shaped(ops.gather_elements(x, _unsigned(op, at_least_vector(indices), x, axis), axis))


def _scatter(op: Op, x: Value, axis: int, indices: Value, source: Any, combiner: str = "") -> Value:
    refuse_if(combiner and x.dtype == "bool", "it combines bools")
    x, indices, updates = at_least_vector(x), at_least_vector(indices), op.lift(source, x.dtype)
    x, updates = (widen(x), widen(updates)) if combiner else (x, updates)
    if not isinstance(source, Value) or source.rank == 0:
        updates = ops.broadcast_to(updates, indices.shape)
    for own_axis, size in enumerate(indices.shape):
        updates = ops.narrow(updates, own_axis, 0, size, 1)
    return op.shaped(ops.scatter_elements(x, _unsigned(op, indices, x, axis), updates, axis, combiner))


rule("scatter.src", "scatter.value")(_scatter)
rule("scatter_add")(partial(_scatter, combiner="add"))


@rule("scatter.reduce", "scatter.value_reduce", "scatter_reduce.two")
def _scatter_reduce(
    op: Op, x: Value, axis: int, indices: Value, source: Any, kind: str, includes_old: bool = True
) -> Value:
    refuse_if(kind not in _COMBINERS or not includes_old, "it takes a mean, or leaves the old values out")
    return _scatter(op, x, axis, indices, source, _COMBINERS[kind])


def _subscripts(x: Value, indices: Sequence[Value | None]) -> tuple[list[int], int, list[Value]]:
    """An order of the axes in which the indexed ones are neighbours, the first of those, and the indices."""
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    refuse_if(any(index.dtype in ("bool", "uint8") for index in given.values()), "a mask decides its size")
    refuse_if(not given or any(is_float(index.dtype) for index in given.values()), "it has no indices")
    wide = [index.to("int64") for index in given.values()]
    shape = reduce(Value.__add__, wide).shape
    subscripts = [ops.broadcast_to(index, shape) for index in wide]
    if max(given) - min(given) == len(given) - 1:
        return list(range(x.rank)), min(given), subscripts
    return [*given, *(axis for axis in range(x.rank) if axis not in given)], 0, subscripts


@rule("index.Tensor", "_unsafe_index")
def _index(op: Op, x: Value, indices: Sequence[Value | None]) -> Value:
    order, first, subscripts = _subscripts(x, indices)
    return ops.gather(ops.transpose(x, order), subscripts, first)


@rule("index_put", "_unsafe_index_put")
def _index_put(op: Op, x: Value, indices: Sequence[Value | None], values: Value, adds: bool) -> Value:
    refuse_if(adds and x.dtype == "bool", "it adds bools")
    values, mask = values.to(x.dtype), indices[0]
    if len(indices) == 1 and mask is not None and mask.dtype == "bool" and values.rank == 0:
        mask = ops.reshape(mask, [*mask.shape, *[1] * (x.rank - mask.rank)])
        return where(mask, x + values if adds else values, x)
    x, values = (widen(x), widen(values)) if adds else (x, values)
    order, first, subscripts = _subscripts(x, indices)
    x = ops.transpose(x, order)
    shape = [*x.shape[:first], *subscripts[0].shape, *x.shape[first + len(subscripts) :]]
    values = ops.broadcast_to(ops.reshape(values, values.shape[-len(shape) :] if shape else []), shape)
    result = ops.scatter(x, subscripts, values, first, "add" if adds else "")
    return ops.transpose(result, [order.index(axis) for axis in range(x.rank)])
