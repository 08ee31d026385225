"""Views, copies and new tensors. The traced result gives each its shape."""

from collections.abc import Sequence
from typing import Any

from supple._adapters.building import Dim, is_float, refuse_if, where, with_size
from supple._native import Size, Value, ops
from supple.torch._rules.registry import Op, rule

rule("clone", "alias", "detach", "lift_fresh_copy", "_to_copy", "prims.convert_element_type")(
    lambda op, x, *_: x
)
rule("view.default", "_unsafe_view", "squeeze", "unsqueeze")(lambda op, x, *_: op.shaped(x))
rule("expand")(lambda op, x, *_: ops.broadcast_to(x, op.shape))
rule("copy")(lambda op, _old, new, *_: ops.broadcast_to(op.lift(new, op.dtype), op.shape))
rule("permute")(lambda op, x, order: ops.transpose(x, [axis % x.rank for axis in order]))


def _filled(op: Op, value: Any) -> Value:
    return ops.broadcast_to(op.lift(value, op.dtype), op.shape)


rule("full", "full_like", "fill")(lambda op, _, value, *__: _filled(op, value))
rule("scalar_tensor")(lambda op, value, *_: _filled(op, value))
rule("empty.memory_format", "empty_permuted", "empty_strided")(lambda op, *_: _filled(op, 0))


@rule("arange.start_step")
def _arange(op: Op, start: Any, _end: Any, step: Any, *_: Any) -> Value:
    is_whole = isinstance(start, int | Size) and isinstance(step, int | Size)
    refuse_if(not is_whole and not is_float(op.dtype), "its integers have fractional steps")
    exact = "int64" if is_whole else "float64"
    return op.graph.iota(op.shape[0]).to(exact) * op.lift(step, exact) + op.lift(start, exact)


def _position(index: Dim | None, size: Dim) -> Dim:
    """Python's, where a negative index counts from the end."""
    return 0 if index is None else Size.maximum(index + Size.is_less(index, 0) * size, 0)


@rule("slice.Tensor")
def _slice(op: Op, x: Value, axis: int, start: Dim | None, _end: Dim | None, step: int) -> Value:
    count = op.shape[axis]
    return ops.narrow(x, axis, 0 if count == 0 else _position(start, x.shape[axis]), count, step)


@rule("select.int")
def _select(op: Op, x: Value, axis: int, index: Dim) -> Value:
    return op.shaped(ops.narrow(x, axis, _position(index, x.shape[axis]), 1, 1))


@rule("split_with_sizes")
def _split(op: Op, x: Value, sizes: Sequence[Dim], axis: int) -> list[Value]:
    return [ops.narrow(x, axis, sum(sizes[:position]), size, 1) for position, size in enumerate(sizes)]


@rule("slice_scatter")
def _slice_scatter(
    op: Op, x: Value, part: Value, axis: int, start: Dim | None, _end: Any, step: int
) -> Value:
    axis %= x.rank
    size, count = x.shape[axis], part.shape[axis]
    first, nothing = Size.minimum(_position(start, size), size), [0] * x.rank

    def placed(value: Value) -> Value:
        if step != 1:
            spread = ops.reshape(value, with_size(value.shape, axis, count, 1))
            spread = ops.pad(spread, [0, *nothing], with_size(nothing, axis, 0, step - 1), value.like(0))
            value = ops.reshape(spread, with_size(value.shape, axis, count * step))
        after = with_size(nothing, axis, size - first - count * step)
        return ops.pad(value, with_size(nothing, axis, first), after, value.like(0))

    is_new = ops.broadcast_to(op.lift(True, "bool"), with_size([1] * x.rank, axis, count))
    return where(placed(is_new), placed(part.to(x.dtype)), x)


@rule("cat")
def _concatenate(op: Op, parts: Sequence[Value], axis: int) -> Value:
    # An empty vector may stand among tensors of any rank.
    kept = [part.to(op.dtype) for part in parts if part.shape != [0]]
    return ops.concat(kept, axis) if kept else parts[0]


@rule("flip")
def _flip(op: Op, x: Value, axes: Sequence[int]) -> Value:
    for axis in axes if x.rank else ():
        x = ops.flip(x, axis)
    return x


@rule("repeat")
def _repeat(op: Op, x: Value, counts: Sequence[Dim]) -> Value:
    pairs = list(zip(counts, [1] * (len(counts) - x.rank) + x.shape, strict=True))
    spread = ops.reshape(x, [size for _, own in pairs for size in (1, own)])
    return op.shaped(ops.broadcast_to(spread, [size for pair in pairs for size in pair]))


@rule("constant_pad_nd")
def _pad(op: Op, x: Value, amounts: Sequence[Dim], fill: Any) -> Value:
    whole = [*amounts, *[0] * (2 * x.rank - len(amounts))]
    return ops.pad(x, whole[-2::-2], whole[::-2], op.lift(fill, x.dtype))


def _diagonal_places(op: Op, x: Value, count: Dim, offset: int, *pair: int) -> tuple[list[int], list[Value]]:
    """An order of the axes that ends with the pair, and the diagonal's subscripts along those."""
    last, steps = [axis % x.rank for axis in pair], op.graph.iota(count)
    order = [*(axis for axis in range(x.rank) if axis not in last), *last]
    return order, [steps + max(-offset, 0), steps + max(offset, 0)]


@rule("diagonal.default")
def _diagonal(op: Op, x: Value, *settings: int) -> Value:
    order, subscripts = _diagonal_places(op, x, op.shape[-1], *settings)
    return ops.gather(ops.transpose(x, order), subscripts, x.rank - 2)


@rule("diagonal_scatter")
def _diagonal_scatter(op: Op, x: Value, part: Value, *settings: int) -> Value:
    order, subscripts = _diagonal_places(op, x, part.shape[-1], *settings)
    result = ops.scatter(ops.transpose(x, order), subscripts, part.to(x.dtype), x.rank - 2, "")
    return ops.transpose(result, [order.index(axis) for axis in range(x.rank)])


@rule("unfold")
def _unfold(op: Op, x: Value, axis: int, size: int, step: int) -> Value:
    refuse_if(x.rank == 0, "it unfolds a scalar")
    axis %= x.rank
    starts = ops.along_axis(op.graph.iota(op.shape[axis]), 0, 2) * step
    windows = ops.gather(x, [starts + op.graph.iota(size)], axis)
    return ops.transpose(windows, [*range(axis + 1), *range(axis + 2, x.rank + 1), axis + 1])
