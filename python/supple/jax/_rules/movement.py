"""Primitives that make or rearrange elements."""

from collections.abc import Sequence

from supple._adapters.building import (
    Dim,
    apply,
    filled,
    is_within,
    item,
    padded,
    positions,
    stack,
    where,
    with_size,
)
from supple._native import Size, Value, ops
from supple.jax._rules.registry import Op, rule


def _with_words(order: Sequence[int], x: Value) -> list[int]:
    """The words of keys stay last."""
    return [*order, *range(len(order), x.rank)]


rule("iota")(lambda op: ops.broadcast_to(positions(op.graph, op.shape, op["dimension"]), op.shape))
rule("empty empty2 zeros_like")(lambda op, *_: filled(op.graph, 0, op.dtype, op.shape))
rule("squeeze")(lambda op, x: ops.reshape(x, op.shape))
rule("transpose")(lambda op, x: ops.transpose(x, _with_words(op["permutation"], x)))
rule("concatenate")(lambda op, *parts: ops.concat(parts, op["dimension"]))
rule("stack")(lambda op, *parts: stack(parts, op["axis"]))
rule("unstack")(lambda op, x: [item(x, index, op["axis"]) for index in range(len(op.node.outputs))])
rule("split")(lambda op, x: ops.split(x, op["axis"], op.sizes("sizes")))
rule("tile")(lambda op, x: ops.tile(x, [*op.sizes("reps"), 1][: x.rank]))


@rule("reshape")
def _reshape(op: Op, x: Value) -> Value:
    return ops.reshape(ops.transpose(x, _with_words(op["dimensions"] or [], x)), op.shape)


@rule("broadcast_in_dim")
def _broadcast(op: Op, x: Value) -> Value:
    places = [*op["broadcast_dimensions"], len(op.shape) - 1][: x.rank]
    x = ops.transpose(x, sorted(range(x.rank), key=places.__getitem__))
    return ops.broadcast_to(
        ops.unsqueeze(x, [axis for axis in range(len(op.shape)) if axis not in places]), op.shape
    )


@rule("rev")
def _reverse(op: Op, x: Value) -> Value:
    for axis in op["dimensions"]:
        x = ops.flip(x, axis)
    return x


@rule("slice")
def _slice(op: Op, x: Value) -> Value:
    for axis, start in enumerate(op.sizes("start_indices")):
        x = ops.narrow(x, axis, start, op.shape[axis], op["strides"][axis] if op["strides"] else 1)
    return x


def spread(x: Value, steps: Sequence[Dim], fill: Value) -> Value:
    """With `step - 1` of `fill` between the elements along each axis."""
    for axis, step in enumerate(steps):
        if step != 1:
            size = x.shape[axis]
            x = ops.reshape(
                padded(ops.unsqueeze(x, [axis + 1]), axis + 1, 0, step - 1, fill),
                with_size(x.shape, axis, size * step),
            )
            x = ops.narrow(x, axis, 0, Size.maximum(size * step - step + 1, 0), 1)
    return x


@rule("pad")
def _pad(op: Op, x: Value, fill: Value) -> Value:
    before, after, gaps = op.padding("padding_config")
    return ops.pad(spread(x, [gap + 1 for gap in gaps], fill), before, after, fill)


def as_index(x: Value) -> Value:
    """In int64. One that is too great for that stays too great."""
    return (apply("min", x, x.like(2**62)) if x.dtype == "uint64" else x).to("int64")


def clamped_start(op: Op, start: Value, size: Dim, count: Dim) -> Dim:
    """So that `count` elements from it lie within `size`."""
    if op.graph.is_equal(size, count):
        return 0
    return op.graph.simplify(Size.maximum(Size.minimum(op.size(as_index(start)), size - count), 0))


@rule("dynamic_slice")
def _dynamic_slice(op: Op, x: Value, *starts: Value) -> Value:
    for axis, start in enumerate(starts):
        x = ops.narrow(x, axis, clamped_start(op, start, x.shape[axis], op.shape[axis]), op.shape[axis], 1)
    return x


@rule("dynamic_update_slice")
def _update_slice(op: Op, x: Value, update: Value, *starts: Value) -> Value:
    inside = op.graph.real(1, "bool")
    for axis, given in enumerate(starts):
        size, count = x.shape[axis], update.shape[axis]
        if not op.graph.is_equal(size, count):
            start = clamped_start(op, given, size, count)
            inside = apply(
                "and", inside, is_within(positions(op.graph, x.shape, axis) - op.graph.integer(start), count)
            )
            update = padded(update, axis, start, size - start - count)
    return where(inside, update, x)
