"""Constants, and the ops that give or take shapes."""

from dataclasses import dataclass
from math import prod

import numpy as np
import tensorflow as tf

from supple._adapters.building import (
    Dim,
    apply,
    equal,
    flat,
    inverse,
    is_float,
    less,
    refuse_if,
    where,
    widen,
)
from supple._errors import ModelError
from supple._native import Size, Value, ops
from supple.tensorflow._nodes import Node, partial_shape
from supple.tensorflow._rules.registry import Op, UndecidedError, rule


@dataclass(frozen=True)
class Stretched:
    """The axes along which the shape `part` broadcasts to `whole`, where only a call can tell them."""

    part: list[Dim]
    whole: list[Dim]

    @staticmethod
    def may_keep_axes(node: Node) -> bool:
        """Whether it does no harm if a sum over them keeps its axes."""
        return bool(node.attr("keep_dims")) or node.is_only_reshaped


@rule("Const")
def _constant(op: Op) -> Value | str:
    stored = op["value"]
    if op.dtype == "string":
        return " ".join(text.decode(errors="replace") for text in stored.string_val)
    array = tf.make_ndarray(stored)
    # One that only repeats an element stores it once.
    if (
        array.size > 1
        and not stored.tensor_content
        and array.tobytes() == array.flat[0].tobytes() * array.size
    ):
        return ops.broadcast_to(op.constant(array.flat[0], op.dtype), array.shape)
    return op.constant(array, op.dtype)


rule("Shape")(lambda op, x: op.graph.integers(x.shape))
rule("ShapeN")(lambda op, *tensors: [op.graph.integers(x.shape) for x in tensors])
rule("Size")(lambda op, x: op.graph.integer(prod(x.shape)))
rule("Rank")(lambda op, x: op.graph.integer(x.rank))
rule("Fill")(lambda op, shape, value: ops.broadcast_to(ops.reshape(value, []), op.shape(shape)))
rule("BroadcastTo")(lambda op, x, shape: ops.broadcast_to(x, op.shape(shape)))
rule("BroadcastArgs")(lambda op, a, b: op.graph.integers(op.graph.broadcast_shapes(op.shape(a), op.shape(b))))
rule("ExpandDims")(lambda op, x, axis: ops.unsqueeze(x, [op.integer(axis)]))
rule("InvertPermutation")(
    lambda op, x: op.graph.integers(inverse([op.axis(one, x.shape[0]) for one in op.integers(x)]))
)


@rule("Reshape")
def _reshape(op: Op, x: Value, shape: Value) -> Value:
    refuse_if(shape.rank > 1, "its shape is no vector")
    if op.known(shape) is not None:
        return ops.reshape_inferring(x, op.sizes(shape))
    if not all(isinstance(size, int) for size in shape.shape):
        raise UndecidedError("only a call can tell its rank", shape.shape)
    # Any size that is data may be the -1.
    sizes = flat(shape).to("int64")
    others = apply("max", ops.reduce("mul", apply("abs", sizes), [0]), sizes.like(1))
    settled = where(equal(sizes, -1), op.graph.integer(prod(x.shape)) / others, sizes)
    known = op.translation.known.partial_elements(shape)
    is_fixed = [size is not None and op.graph.is_at_most(0, size) for size in known]
    parts = [
        size if fixed and size is not None else ops.read_element(settled, place)
        for place, (size, fixed) in enumerate(zip(known, is_fixed, strict=True))
    ]
    for size in parts:
        op.graph.require_at_most(0, size, "a size is negative")
    return ops.reshape(x, parts)


@rule("Squeeze")
def _squeeze(op: Op, x: Value) -> Value:
    if axes := op["squeeze_dims"]:
        return ops.squeeze(x, sorted({op.axis(axis, x.rank) for axis in axes}))
    refuse_if(not all(isinstance(size, int) for size in x.shape), "sizes decide the rank of its result")
    return ops.reshape(x, [size for size in x.shape if size != 1])


@rule("EnsureShape")
def _ensure_shape(op: Op, x: Value) -> Value:
    if (shape := partial_shape(op["shape"])) is None:
        return x
    own = [*x.shape, *[0] * len(shape)][: len(shape)]
    return op.require_shape(
        x, [given if size is None else size for size, given in zip(shape, own, strict=True)]
    )


@rule("BroadcastGradientArgs")
def _stretched_axes(op: Op, first: Value, second: Value) -> list[Value | Stretched]:
    shapes = op.shape(first), op.shape(second)
    whole = op.graph.broadcast_shapes(*shapes)
    parts = [[*[1] * (len(whole) - len(shape)), *map(op.graph.simplify, shape)] for shape in shapes]
    if not all(isinstance(size, int) for size in whole):
        return [Stretched(part, whole) for part in parts]
    is_same = shapes[0] == shapes[1]
    stretched = ([axis for axis, size in enumerate(part) if size == 1 and not is_same] for part in parts)
    is_fixed = all(isinstance(size, int) for part in parts for size in part)
    return [
        op.graph.integers(axes) if is_fixed else Stretched(part, whole)
        for axes, part in zip(stretched, parts, strict=True)
    ]


@rule("Range")
def _range(op: Op, start: Value, limit: Value, step: Value) -> Value:
    if is_float(op.dtype):
        start, limit, step = widen(start), widen(limit), widen(step)
        steps = (limit - start) / step
        is_valid = apply("and", less(apply("abs", steps), 2.0**56), apply("less_equal", steps.like(0), steps))
        numbers = ops.constant_value(where(is_valid, apply("ceil", steps), -1).to("int64"))
        count = (
            op.size(where(is_valid, apply("ceil", steps), -1).to("int64"))
            if numbers is None
            else int(numbers)
        )
        op.graph.require_at_most(0, count, "the step of a range does not lead to its limit")
    else:
        distance, stride = op.size(limit) - op.size(start), op.size(step)
        size = Size.maximum(stride, -stride)
        op.graph.require_at_most(1, size, "the step of a range is 0")
        distance = distance * (1 - 2 * Size.is_less(stride, 0))
        op.graph.require_at_most(0, distance, "the step of a range does not lead to its limit")
        count = (distance + size - 1) // size
    return start + op.graph.iota(count).to(start.dtype) * step


@rule("ConcatOffset")
def _offsets(op: Op, given: Value, *shapes: Value) -> list[Value]:
    sizes = list(map(op.sizes, shapes))
    axis = op.axis(given, len(sizes[0]))
    starts = [sum(shape[axis] for shape in sizes[:count]) for count in range(len(sizes))]
    return [
        op.graph.integers([start if one == axis else 0 for one in range(len(sizes[0]))]) for start in starts
    ]


@rule("ListDiff")
def _difference(op: Op, x: Value, others: Value) -> list[Value]:
    refuse_if(op.known(x) is None or op.known(others) is None, "the size of its result depends on data")
    kept = [(one, place) for place, one in enumerate(op.integers(x)) if one not in op.integers(others)]
    return [op.graph.integers([pair[side] for pair in kept]) for side in (0, 1)]


@rule("DynamicStitch ParallelDynamicStitch")
def _stitch(op: Op, *operands: Value) -> Value:
    """Gradients use it on shapes."""
    indices, parts = operands[: op["N"]], operands[op["N"] :]
    is_small = not is_float(op.dtype) and all(isinstance(size, int) for one in indices for size in one.shape)
    refuse_if(any(op.known(one) is None for one in indices) and not is_small, "its indices are data")
    places = [place for one in indices for place in op.integers(one)]
    latest = {place: row for row, place in enumerate(places)}
    if sorted(latest) != list(range(len(latest))):
        raise ModelError("its indices leave gaps")
    rows = [
        ops.reshape(part, [prod(one.shape), *part.shape[one.rank :]])
        for one, part in zip(indices, parts, strict=True)
    ]
    order = np.array([latest[place] for place in range(len(latest))], np.int64)
    return ops.gather(ops.concat(rows, 0), [op.constant(order, "int64")], 0)
