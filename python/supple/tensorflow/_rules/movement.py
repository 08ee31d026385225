"""Ops that rearrange elements."""

from collections.abc import Sequence
from math import prod

from supple._adapters.building import (
    Dim,
    adjoint,
    apply,
    equal,
    flat,
    item,
    less,
    padded,
    positions,
    refuse_if,
    stack,
    where,
    with_size,
)
from supple._adapters.formulas import negation
from supple._errors import ModelError
from supple._native import Size, Value, ops
from supple.tensorflow._rules.registry import Op, rule

rule("Transpose ConjugateTranspose")(
    lambda op, x, order: ops.transpose(x, [op.axis(one, x.rank) for one in op.integers(order)])
)
rule("Tile")(lambda op, x, repeats: ops.tile(x, op.sizes(repeats)))
rule("Pack")(lambda op, *parts: stack([op.require_shape(part, parts[0].shape) for part in parts], op["axis"]))


@rule("ConcatV2")
def _concat(op: Op, *operands: Value) -> Value:
    return ops.concat(operands[:-1], op.axis(operands[-1], operands[0].rank))


@rule("Unpack")
def _unpack(op: Op, x: Value) -> list[Value]:
    axis = op.axis(op["axis"], x.rank)
    op.require_shape(x, with_size(x.shape, axis, op["num"]))
    return [item(x, index, axis) for index in range(op["num"])]


@rule("Split")
def _split(op: Op, given: Value, x: Value) -> list[Value]:
    axis = op.axis(given, x.rank)
    return ops.split(x, axis, [x.shape[axis] // op["num_split"]] * op["num_split"])


@rule("SplitV")
def _split_unevenly(op: Op, x: Value, given_sizes: Value, given_axis: Value) -> list[Value]:
    axis, sizes = op.axis(given_axis, x.rank), op.sizes(given_sizes)
    rest = x.shape[axis] - sum(sizes)
    return ops.split(x, axis, [size + Size.is_equal(size, -1) * rest for size in sizes])


@rule("Slice")
def _slice(op: Op, x: Value, starts: Value, counts: Value) -> Value:
    op.require_shape(starts, [x.rank])
    axes = zip(x.shape, op.shape(starts), op.sizes(op.require_shape(counts, [x.rank])), strict=True)
    for axis, (size, start, given) in enumerate(axes):
        count = op.graph.simplify(given + Size.is_equal(given, -1) * (size - start + 1))
        op.graph.require_at_most(0, count, "a size is negative")
        op.graph.require_at_most(start + count, size, "the slice passes the end of the tensor")
        x = ops.narrow(x, axis, start, count, 1)
    return x


@rule("StridedSlice")
def _strided_slice(op: Op, x: Value, *bounds: Value) -> Value:
    def has(mask: str, place: int) -> bool:
        return bool(op[f"{mask}_mask"] >> place & 1)

    entries = list(zip(*map(op.sizes, bounds), strict=True))
    named = sum(not has("ellipsis", place) and not has("new_axis", place) for place in range(len(entries)))
    if (skipped := x.rank - named) < 0:
        raise ModelError(f"it has {named} subscripts for a tensor of rank {x.rank}")
    axis = 0
    for place, (start, end, step) in enumerate(entries):
        if has("ellipsis", place):
            axis += skipped
        elif has("new_axis", place):
            x, axis = ops.unsqueeze(x, [axis]), axis + 1
        elif has("shrink_axis", place):
            size = x.shape[axis]
            x = item(x, op.in_range(op.graph.simplify(start + Size.is_less(start, 0) * size), size), axis)
        else:
            descends = Size.is_less(step, 0)
            start = -descends if has("begin", place) else start
            end = x.shape[axis] - descends * (2 * x.shape[axis] + 1) if has("end", place) else end
            # In ONNX, a descent from before the first element would begin at that.
            end = op.graph.simplify(end * (1 - descends * Size.is_less(start + x.shape[axis], 0)))
            x, axis = ops.slice(x, axis, start, end, step), axis + 1
    return x


@rule("StridedSliceGrad")
def _strided_slice_gradient(op: Op, shape: Value, *operands: Value) -> Value:
    return adjoint(lambda x: _strided_slice(op, x, *operands[:3]), op.shape(shape), operands[3])


@rule("TensorStridedSliceUpdate")
def _update_slice(op: Op, x: Value, *operands: Value) -> Value:
    places = _strided_slice(op, ops.reshape(op.graph.iota(prod(x.shape)), x.shape), *operands[:3])
    return ops.reshape(
        ops.scatter(flat(x), [places], ops.broadcast_to(operands[3], places.shape), 0, ""), x.shape
    )


def _amounts(op: Op, paddings: Value, count: int) -> tuple[list[Dim], list[Dim]]:
    amounts = op.shape(op.require_shape(paddings, [count, 2]))
    return amounts[::2], amounts[1::2]


@rule("Pad PadV2")
def _pad(op: Op, x: Value, paddings: Value, fill: Value | None = None) -> Value:
    return ops.pad(x, *_amounts(op, paddings, x.rank), x.like(0) if fill is None else fill)


@rule("MirrorPad")
def _mirror(op: Op, x: Value, paddings: Value) -> Value:
    gap = int(op["mode"] == "REFLECT")
    for axis, (size, before, after) in enumerate(zip(x.shape, *_amounts(op, paddings, x.rank), strict=True)):
        if before != 0 or after != 0:
            op.graph.require_at_most(
                Size.maximum(before, after) + gap, size, "the padding is too wide to mirror"
            )
            first, last = (
                ops.narrow(x, axis, gap, before, 1),
                ops.narrow(x, axis, size - gap - after, after, 1),
            )
            x = ops.concat([ops.flip(first, axis), x, ops.flip(last, axis)], axis)
    return x


@rule("MirrorPadGrad")
def _mirror_gradient(op: Op, gradient: Value, paddings: Value) -> Value:
    sizes = zip(gradient.shape, *_amounts(op, paddings, gradient.rank), strict=True)
    return adjoint(lambda x: _mirror(op, x, paddings), [size - a - b for size, a, b in sizes], gradient)


@rule("ReverseV2")
def _reverse(op: Op, x: Value, axes: Value) -> Value:
    for axis in {op.axis(one, x.rank) for one in op.integers(axes)}:
        x = ops.flip(x, axis)
    return x


@rule("ReverseSequence")
def _reverse_sequences(op: Op, x: Value, lengths: Value) -> Value:
    checked = op.indices(lengths, x.shape[op["seq_dim"]] + 1)
    return ops.reverse_sequences(x, checked, op["batch_dim"], op["seq_dim"])


@rule("Roll")
def _roll(op: Op, x: Value, shifts: Value, axes: Value) -> Value:
    for given, shift in zip(op.integers(axes), op.sizes(shifts), strict=True):
        size = x.shape[axis := op.axis(given, x.rank)]
        moved = shift % Size.maximum(size, 1)
        x = ops.concat(ops.split(x, axis, [size - moved, moved])[::-1], axis)
    return x


@rule("DepthToSpace SpaceToDepth")
def _blocks(op: Op, x: Value) -> Value:
    refuse_if(op["data_format"] != "NHWC", "its channels are not last")
    (batch, height, width, depth), side = x.shape, op["block_size"]
    if op.node.op == "DepthToSpace":
        parts = [height, width, side, side, depth // side**2]
        sizes = [height * side, width * side, depth // side**2]
    else:
        parts = [height // side, side, width // side, side, depth]
        sizes = [height // side, width // side, depth * side**2]
    return ops.reshape(ops.move_axis(ops.reshape(x, [batch, *parts]), 2, 3), [batch, *sizes])


def _interleaved(first: Sequence[Dim], second: Sequence[Dim]) -> list[Dim]:
    return [size for pair in zip(first, second, strict=True) for size in pair]


@rule("SpaceToBatchND")
def _space_to_batch(op: Op, x: Value, given: Value, paddings: Value) -> Value:
    count = len(block := op.integers(given))
    for axis, amounts in enumerate(zip(*_amounts(op, paddings, count), strict=True), 1):
        x = padded(x, axis, *amounts)
    outer, rest = [size // side for size, side in zip(x.shape[1:], block, strict=False)], x.shape[count + 1 :]
    parts = ops.reshape(x, [x.shape[0], *_interleaved(outer, block), *rest])
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *range(2 * count + 1, parts.rank)]
    return ops.reshape(ops.transpose(parts, order), [x.shape[0] * prod(block), *outer, *rest])


@rule("BatchToSpaceND")
def _batch_to_space(op: Op, x: Value, given: Value, crops: Value) -> Value:
    count = len(block := op.integers(given))
    parts = ops.reshape(x, [*block, x.shape[0] // prod(block), *x.shape[1:]])
    order = [
        count,
        *(axis for one in range(count) for axis in (count + 1 + one, one)),
        *range(2 * count + 1, parts.rank),
    ]
    sizes = [size * side for size, side in zip(x.shape[1:], block, strict=False)]
    x = ops.reshape(ops.transpose(parts, order), [parts.shape[count], *sizes, *x.shape[count + 1 :]])
    for axis, (size, before, after) in enumerate(zip(sizes, *_amounts(op, crops, count), strict=True), 1):
        op.graph.require_at_most(before + after, size, "it crops more than there is")
        x = ops.narrow(x, axis, before, size - before - after, 1)
    return x


def _diagonals(op: Op, shape: Sequence[Dim]) -> Value:
    """Each element's column less its row."""
    return positions(op.graph, shape[-2:], 1) - positions(op.graph, shape[-2:], 0)


def _only_main(op: Op, offset: Value | None) -> None:
    refuse_if(
        offset is not None and any(op.integers(offset)), "it is about another diagonal than the main one"
    )


@rule("MatrixBandPart")
def _band(op: Op, x: Value, lower: Value, upper: Value) -> Value:
    def is_inside(distance: Value, most: Value) -> Value:
        return apply("or", less(most, 0), negation(less(most.to("int64"), distance)))

    offsets = _diagonals(op, x.shape)
    return where(apply("and", is_inside(-offsets, lower), is_inside(offsets, upper)), x, 0)


@rule("MatrixDiag MatrixDiagV2 MatrixDiagV3 Diag")
def _diagonal_matrix(op: Op, x: Value, offset: Value | None = None, *rest: Value) -> Value:
    _only_main(op, offset)
    refuse_if(op.node.op == "Diag" and x.rank != 1, "its diagonal is no vector")
    refuse_if(any(op.known(size) != [-1] for size in rest[:2]), "it states the size of its matrices")
    return where(equal(_diagonals(op, x.shape[-1:] * 2), 0), ops.unsqueeze(x, [-1]), rest[2] if rest else 0)


@rule("MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3")
def _diagonal(op: Op, x: Value, offset: Value | None = None, _fill: Value | None = None) -> Value:
    _only_main(op, offset)
    return ops.gather(x, [op.graph.iota(Size.minimum(*x.shape[-2:]))] * 2, x.rank - 2)


@rule("MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3")
def _set_diagonal(op: Op, x: Value, diagonal: Value, offset: Value | None = None) -> Value:
    _only_main(op, offset)
    op.require_shape(diagonal, [*x.shape[:-2], Size.minimum(*x.shape[-2:])])
    rows = padded(diagonal, diagonal.rank - 1, 0, x.shape[-2] - diagonal.shape[-1])
    return where(equal(_diagonals(op, x.shape), 0), ops.unsqueeze(rows, [-1]), x)
