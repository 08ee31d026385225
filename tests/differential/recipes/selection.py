"""Operators whose sizes depend on data, and quantised ones."""

import numpy as np

from tests.differential.recipes import recipe
from tests.differential.recipes.elementwise import is_exact
from tests.differential.recipes.layers import WIDTHS, groups_of, image, window
from tests.differential.values import BOOL, FLOAT32, INT8, INT64, UINT8, is_fixed, least, require

TENSORS = range(1, 5)
BYTES = [INT8, UINT8]


@recipe(2)
def top_k(draft):
    x = draft.pick("TopK", TENSORS, is_exact)
    axis = draft.axis(x.rank)
    count = draft.between(1, min(least(x.shape[axis]), 5)) if draft.chance(0.7) else x.shape[axis]
    require(is_fixed(count) or draft.opset >= 10)
    draft.op("TopK", x, outputs=2, k=count, K=draft.sizes([count]), axis=axis, largest=draft.flag())


@recipe(1.5)
def non_zero(draft):
    positions = draft.op("NonZero", x := draft.pick("NonZero", TENSORS, is_exact))
    if draft.opset >= 11 and draft.flag():
        draft.op("GatherND", x, draft.op("Transpose", positions))


@recipe(1)
def compress(draft):
    x = draft.pick("Compress", TENSORS)
    axis = draft.maybe(draft.axis(x.rank))
    draft.op("Compress", x, draft.operand(BOOL, [x.shape[axis or 0]]), axis=axis)


@recipe(1)
def unique(draft):
    x = draft.pick("Unique", range(1, 4), is_exact)
    axis = draft.maybe(draft.axis(x.rank))
    require(axis is None or all(map(least, x.shape)))
    draft.op("Unique", x, outputs=draft.between(1, 4), axis=axis, sorted=draft.flag())


@recipe(0.5)
def non_max_suppression(draft):
    batch, count = draft.between(1, 2), draft.size()
    boxes, scores = (
        draft.fresh(FLOAT32, [batch, count, 4], 0, 4),
        draft.fresh(FLOAT32, [batch, 2, count], 0, 1),
    )
    # No ratio of small numbers comes near these thresholds.
    thresholds = [draft.argument([number], FLOAT32) for number in (np.pi / 10, np.e / 10)]
    limit = draft.argument([draft.between(1, 6)], INT64)
    draft.op("NonMaxSuppression", boxes, scores, limit, *thresholds, center_point_box=draft.flag())


def scale_and_zero(draft, dtype, shape=()):
    """Scales are powers of two, so that which way a value rounds is beyond doubt."""
    exponents = draft.generator.integers(-3, 2, shape)
    return draft.argument(2.0**exponents, FLOAT32), draft.fresh(dtype, shape, -5, 9)


def per_axis(draft, x):
    """An axis to quantise along, or None, and the shape of the scales."""
    fixed = [axis for axis, size in enumerate(x.shape) if is_fixed(size) and size > 1]
    axis = draft.choice(fixed) if fixed and draft.opset >= 13 and draft.flag() else None
    return axis, () if axis is None else (x.shape[axis],)


@recipe(1.5)
def quantize(draft):
    x = draft.pick([FLOAT32], where=is_exact)
    axis, shape = per_axis(draft, x)
    factors = scale_and_zero(draft, draft.choice(BYTES), shape)
    y = draft.op("QuantizeLinear", x, *factors, axis=axis)
    if draft.flag():
        draft.op("DequantizeLinear", y, *factors, axis=axis)


@recipe(1)
def dequantize(draft):
    x = draft.pick(BYTES)
    axis, shape = per_axis(draft, x)
    scale, zero = scale_and_zero(draft, x.dtype, shape)
    draft.op("DequantizeLinear", x, scale, draft.maybe(zero), axis=axis)


@recipe(0.7)
def quantize_dynamically(draft):
    # The scale of nothing but zeros is 0 / 0.
    x = draft.pick([FLOAT32], TENSORS, lambda x: x.is_exact and all(y.any() for y in x.arrays))
    draft.op("DynamicQuantizeLinear", x, outputs=3)


def byte_weight(draft, *shape):
    """Small enough that ONNX Runtime's 16-bit sums of pairs cannot saturate."""
    return draft.fresh(draft.choice(BYTES), shape, -60, 60, weight=0.85)


@recipe(2)
def byte_product(draft):
    x = draft.pick(BYTES, [2, 3])
    # ONNX Runtime leaves the result of an empty product unwritten.
    require(least(x.shape[-1]) > 0)
    y = byte_weight(draft, x.shape[-1], columns := draft.choice(WIDTHS))
    left = scale_and_zero(draft, x.dtype)
    right = scale_and_zero(draft, y.dtype, draft.choice([(), (columns,)]))
    if draft.flag():
        draft.op("MatMulInteger", x, y, draft.maybe(left[1]), draft.maybe(right[1]))
    else:
        draft.op("QLinearMatMul", x, *left, y, *right, *scale_and_zero(draft, x.dtype))


@recipe(1.5)
def byte_convolution(draft):
    x = image(draft, "ConvInteger", (3, 4, 4))
    groups, attributes = groups_of(draft, x), window(draft, x)
    features = groups * draft.choice([1, 2, 5])
    y = byte_weight(draft, features, x.shape[1] // groups, *attributes["kernel_shape"])
    left, right = scale_and_zero(draft, x.dtype), scale_and_zero(draft, y.dtype)
    if draft.flag():
        draft.op("ConvInteger", x, y, draft.maybe(left[1]), draft.maybe(right[1]), group=groups, **attributes)
    else:
        bias = draft.maybe(draft.fresh(np.dtype(np.int32), [features], -50, 50))
        result = scale_and_zero(draft, x.dtype)
        draft.op("QLinearConv", x, *left, y, *right, *result, bias, group=groups, **attributes)


@recipe(0.7)
def product_with_packed_weights(draft):
    shape = [draft.size(), draft.choice([16, 32, 35, 48])]
    x = draft.pick([FLOAT32], [2, 3], lambda x: is_fixed(x.shape[-1]) and x.shape[-1] >= 16, shape)
    depth, columns, block = x.shape[-1], draft.choice(WIDTHS), draft.choice([16, 32])
    blocks = -(-depth // block)
    codes = draft.fresh(UINT8, [columns, blocks, block // 2], 0, 255, weight=1)
    scales = draft.fresh(FLOAT32, [columns * blocks], -0.25, 0.25, weight=1)
    zeros = draft.maybe(draft.fresh(UINT8, [columns * ((blocks + 1) // 2)], 0, 255, weight=1))
    attributes = {"K": depth, "N": columns, "bits": 4, "block_size": block}
    draft.op("MatMulNBits", x, codes, scales, zeros, domain="com.microsoft", **attributes)
