"""Resizing, colours and projections of [batch, height, width, channels] tensors."""

from collections.abc import Sequence
from functools import reduce
from operator import add

from supple._adapters.building import (
    Dim,
    adjoint,
    apply,
    clamp,
    equal,
    is_within,
    item,
    less,
    lifted,
    positions,
    refuse_if,
    stack,
    where,
)
from supple._adapters.formulas import is_finite, round_away, truncate
from supple._native import Size, Value, ops
from supple.tensorflow._rules.registry import Op, rule

# TensorFlow looks a cubic kernel's weights up in a table of this many steps.
_CUBIC_STEPS = 1024


def _real(op: Op, size: Dim) -> Value:
    return op.graph.integer(size).to("float32")


def _coordinates(op: Op, size: Dim, count: Dim) -> Value:
    """Where each of `count` pixels lies among `size`. With half-pixel centres, counted from the edge."""
    op.graph.require_at_most(1, Size.minimum(size, count), "an image is empty")
    ends = Size.is_less(1, count) if op["align_corners"] else 0
    pixels = op.graph.iota(count).to("float32")
    return (pixels + 0.5 if op["half_pixel_centers"] else pixels) * (
        _real(op, size - ends) / _real(op, count - ends)
    )


def _tap(x: Value, axis: int, whole: Value) -> Value:
    return ops.gather(x, [clamp(whole.to("int64"), 0, x.shape[axis] - 1)], axis)


def _cubic(op: Op, x: Value, axis: int, at: Value) -> Value:
    first, a = apply("floor", at), -0.5 if op["half_pixel_centers"] else -0.75
    fraction = apply("round", (at - first) * _CUBIC_STEPS) / _CUBIC_STEPS
    weights = []
    for tap in (-1, 0, 1, 2):
        d = apply("abs", fraction - tap)
        weight = (d * (a + 2) - (a + 3)) * d * d + 1 if tap in (0, 1) else (((d - 5) * d + 8) * d - 4) * a
        weights.append(
            where(is_within(first + tap, x.shape[axis]), weight, 0) if op["half_pixel_centers"] else weight
        )
    total = reduce(add, weights)
    terms = (
        _tap(x, axis, first + tap) * ops.along_axis(weight / total, axis, 4)
        for tap, weight in enumerate(weights, -1)
    )
    return reduce(add, terms)


def _resize(op: Op, x: Value, sizes: Sequence[Dim]) -> Value:
    for axis in (2, 1):
        at = _coordinates(op, x.shape[axis], sizes[axis - 1])
        if "Nearest" in op.node.op:
            x = _tap(x, axis, round_away(at) if op["align_corners"] else apply("floor", at))
            continue
        x, at = x.to("float32"), at - 0.5 if op["half_pixel_centers"] else at
        if "Bicubic" in op.node.op:
            x = _cubic(op, x, axis, at)
        else:
            low, high = _tap(x, axis, apply("floor", at)), _tap(x, axis, apply("ceil", at))
            x = low + (high - low) * ops.along_axis(at - apply("floor", at), axis, 4)
    return x


rule("ResizeBilinear ResizeBicubic ResizeNearestNeighbor")(
    lambda op, x, sizes: _resize(op, x, op.shape(sizes))
)


@rule("ResizeBilinearGrad ResizeBicubicGrad ResizeNearestNeighborGrad")
def _resize_gradient(op: Op, gradient: Value, original: Value) -> Value:
    sizes = op.shape(original) if "Nearest" in op.node.op else original.shape[1:3]
    shape = [gradient.shape[0], *sizes, gradient.shape[3]]
    return adjoint(lambda x: _resize(op, x, gradient.shape[1:3]), shape, gradient)


@rule("ExtractImagePatches")
def _patches(op: Op, x: Value) -> Value:
    places = []
    for axis in (1, 2):
        taps, step, gap = op["ksizes"][axis], op["strides"][axis], op["rates"][axis]
        size, span = x.shape[axis], (taps - 1) * gap + 1
        count = (size + step - (1 if op["padding"] == "SAME" else span)) // step
        op.graph.require_at_most(0, count, "a patch is larger than the image")
        before = Size.maximum((count - 1) * step + span - size, 0) // 2
        starts = ops.along_axis(op.graph.iota(count) * step, axis - 1, 4) - op.graph.integer(before)
        places.append(starts + ops.along_axis(op.graph.iota(taps) * gap, axis + 1, 4))
    inside = apply("and", is_within(places[0], x.shape[1]), is_within(places[1], x.shape[2]))
    found = ops.gather(x, [where(inside, place, 0) for place in places], 1)
    patches = where(ops.unsqueeze(inside, [-1]), found, 0)
    return ops.reshape(patches, [*patches.shape[:3], op["ksizes"][1] * op["ksizes"][2] * x.shape[3]])


def _channels(op: Op, x: Value) -> list[Value]:
    op.require_shape(x, [*x.shape[:-1], 3])
    return [item(x, channel, -1) for channel in range(3)]


def _to_hsv(red: Value, green: Value, blue: Value) -> list[Value]:
    value = apply("max", apply("max", red, green), blue)
    span = value - apply("min", apply("min", red, green), blue)
    sixth = 1 / span * (1 / 6)
    hue = where(equal(green, value), sixth * (blue - red) + 2 / 6, sixth * (red - green) + 4 / 6)
    hue = where(less(span.like(0), span), where(equal(red, value), sixth * (green - blue), hue), 0)
    return [where(less(hue, 0), hue + 1, hue), where(less(value.like(0), value), span / value, 0), value]


def _to_rgb(hue: Value, saturation: Value, value: Value) -> Value:
    ramps = [apply("abs", hue * 6 - 3) - 1, 2 - apply("abs", hue * 6 - 2), 2 - apply("abs", hue * 6 - 4)]
    return stack([((1 - saturation) + saturation * clamp(ramp, 0, 1)) * value for ramp in ramps], -1)


rule("RGBToHSV")(lambda op, x: stack(_to_hsv(*_channels(op, x)), -1))
rule("HSVToRGB")(lambda op, x: _to_rgb(*_channels(op, x)))


@rule("AdjustContrastv2")
def _contrast(op: Op, x: Value, factor: Value) -> Value:
    mean = ops.reduce_mean(x.to("float32"), [-3, -2])
    return (x.to("float32") - mean) * factor + mean


def _mapped(op: Op, at: Value, size: Dim) -> Value:
    """A coordinate beyond the image, as the mode of filling brings it back."""
    mode, length = op["fill_mode"], lifted(size, at)
    if mode == "REFLECT":
        below = where(less(at, -2 * length), truncate(-at / (2 * length)) * 2 * length + at, at)
        below = where(less(below, -length), below + 2 * length, -below - 1)
        above = at - 2 * length * truncate(at / (2 * length))
        above = where(less(above, length), above, 2 * length - above - 1)
    elif mode == "WRAP":
        below, above = (
            at + length * (truncate(-at / (length - 1)) + 1),
            at - length * truncate(at / (length - 1)),
        )
    else:
        below = above = at
    at = where(less(at, 0), below, where(less(length - 1, at), above, at))
    return at if mode == "CONSTANT" else clamp(where(less(length, 2), at.like(0), at), 0, length - 1)


@rule("ImageProjectiveTransformV3")
def _project(op: Op, x: Value, transforms: Value, sizes: Value, fill: Value) -> Value:
    refuse_if(x.dtype != "float32", "its images are not float32")
    shape = [x.shape[0], *op.shape(op.require_shape(sizes, [2]))]
    terms = [
        ops.unsqueeze(item(ops.broadcast_to(transforms, [shape[0], 8]), place, 1), [1, 2])
        for place in range(8)
    ]
    row, column = (positions(op.graph, shape, axis).to("float32") for axis in (1, 2))
    depth = terms[6] * column + terms[7] * row + 1
    across = _mapped(op, (terms[0] * column + terms[1] * row + terms[2]) / depth, x.shape[2])
    down = _mapped(op, (terms[3] * column + terms[4] * row + terms[5]) / depth, x.shape[1])

    def pixel(y: Value, at: Value) -> Value:
        inside = apply("and", is_within(y, x.shape[1]), is_within(at, x.shape[2]))
        places = [where(inside, one.to("int64"), 0) for one in (positions(op.graph, shape, 0), y, at)]
        return where(ops.unsqueeze(inside, [-1]), ops.gather(x, places, 0), fill)

    def between(low: Value, high: Value, at: Value) -> Value:
        first = apply("floor", at)
        return low * ops.unsqueeze(first + 1 - at, [-1]) + high * ops.unsqueeze(at - first, [-1])

    if op["interpolation"] == "NEAREST":
        result = pixel(round_away(down), round_away(across))
    else:
        top, left = apply("floor", down), apply("floor", across)
        lines = [between(pixel(y, left), pixel(y, left + 1), across) for y in (top, top + 1)]
        result = between(lines[0], lines[1], down)
    return where(ops.unsqueeze(is_finite(1 / depth), [-1]), result, fill)
