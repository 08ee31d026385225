"""Products, convolutions, pooling and norms, and their gradients."""

from collections.abc import Sequence
from math import prod

from supple._adapters.building import (
    Dim,
    adjoint,
    apply,
    flat,
    is_float,
    pulled_back,
    refuse_if,
    widen,
)
from supple._native import Size, Value, Windows, ops
from supple.tensorflow._rules.registry import Op, UndecidedError, rule


@rule("MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3")
def _product(op: Op, a: Value, b: Value) -> Value:
    refuse_if(min(a.rank, b.rank) < 2, "an operand is no matrix")
    a = ops.move_axis(a, -1, -2) if op["transpose_a"] or op["adj_x"] else a
    b = ops.move_axis(b, -1, -2) if op["transpose_b"] or op["adj_y"] else b
    return ops.matmul(widen(a.to(op.dtype)), widen(b.to(op.dtype)))


rule("Einsum")(lambda op, *operands: ops.einsum(op["equation"], list(map(widen, operands))))


def _channel_axis(op: Op, rank: int) -> int:
    layout = op["data_format"] or "NHWC"
    refuse_if("VECT" in layout, f"its layout is {layout}")
    return 1 if layout.startswith(("NC", "CHANNELS_FIRST")) else rank - 1


def _other_axes(op: Op, x: Value) -> list[int]:
    return [axis for axis in range(x.rank) if axis != _channel_axis(op, x.rank)]


def _by_channel(op: Op, vector: Value, x: Value) -> Value:
    axis = _channel_axis(op, x.rank)
    return ops.along_axis(widen(op.require_shape(vector, [x.shape[axis]])), axis, x.rank)


rule("BiasAdd BiasAddV1")(lambda op, x, bias: widen(x) + _by_channel(op, bias, x))
rule("BiasAddGrad")(lambda op, gradient: flat(ops.reduce("add", gradient, _other_axes(op, gradient))))


class _Sliding:
    """An op whose attributes have an item for each axis, the batch and the channels included."""

    def __init__(self, op: Op, rank: int) -> None:
        self._op, self._channels, self._rank = op, _channel_axis(op, rank), rank

    def inward(self, x: Value) -> Value:
        refuse_if(not is_float(x.dtype), "it is on integers")
        return ops.move_axis(widen(x), self._channels, 1)

    def outward(self, x: Value) -> Value:
        return ops.move_axis(x, 1, self._channels)

    def in_space(self, items: Sequence[int] | None, usual: int = 1) -> list[int]:
        items = items or [usual] * self._rank
        refuse_if(len(items) != self._rank, "it has several axes for the batch")
        refuse_if(
            items[0] != usual or items[self._channels] != usual, "it slides along the batch or the channels"
        )
        return [one for axis, one in enumerate(items) if axis not in (0, self._channels)]

    def windows(self, window: Sequence[Dim], strides: Sequence[int] | None = None) -> Windows:
        op = self._op
        steps, gaps = self.in_space(strides or op["strides"]), self.in_space(op["dilations"] or op["rates"])
        if op["padding"] == "SAME":
            return Windows.same(window, steps, gaps)
        amounts = op["explicit_paddings"] or []
        return Windows(
            window, steps, gaps, self.in_space(amounts[::2], 0), self.in_space(amounts[1::2], 0), False
        )


@rule("Conv2D Conv3D Conv DepthwiseConv2dNative")
def _convolve(op: Op, x: Value, weight: Value) -> Value:
    sliding = _Sliding(op, x.rank)
    x, (*window, channels, filters) = sliding.inward(x), weight.shape
    if op.node.op.startswith("Depthwise"):
        op.graph.require_equal(x.shape[1], channels, "the input and the filter differ in their channels")
        weight, channels = ops.reshape(weight, [*window, 1, channels * filters]), 1
    groups = 1 if op.graph.is_equal(x.shape[1], channels) else x.shape[1] // Size.maximum(channels, 1)
    if not isinstance(groups, int):
        raise UndecidedError("only a call can tell its groups", [x.shape[1], channels])
    by_filter = ops.transpose(widen(weight), [weight.rank - 1, weight.rank - 2, *range(len(window))])
    return sliding.outward(ops.conv(x, by_filter, groups, sliding.windows(window)))


@rule("Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput")
def _convolve_back_to_input(op: Op, sizes: Value, weight: Value, gradient: Value) -> Value:
    shape = op.shape(sizes)
    refuse_if(len(shape) != gradient.rank, "it states only the sizes in space")
    return adjoint(lambda x: _convolve(op, x, weight), shape, widen(gradient))


@rule("Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter")
def _convolve_back_to_filter(op: Op, x: Value, sizes: Value, gradient: Value) -> Value:
    shape = op.integers(sizes) if (known := op.known(sizes)) is None else op.fixed(known)
    return adjoint(lambda weight: _convolve(op, x, weight), shape, widen(gradient))


def _pooling(op: Op, x: Value, settings: Sequence[Value]) -> tuple[_Sliding, Windows]:
    sliding = _Sliding(op, x.rank)
    window, strides = map(op.integers, settings) if settings else (op["ksize"], op["strides"])
    return sliding, sliding.windows(sliding.in_space(window), strides)


@rule("MaxPool MaxPoolV2 MaxPool3D")
def _max_pool(op: Op, x: Value, *settings: Value) -> Value:
    sliding, windows = _pooling(op, x, settings)
    return sliding.outward(ops.max_pool(sliding.inward(x), windows))


@rule("MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad")
def _max_pool_gradient(op: Op, x: Value, _result: Value, gradient: Value, *settings: Value) -> Value:
    sliding, windows = _pooling(op, x, settings)
    x = sliding.inward(x)
    places = ops.max_pool_positions(x, windows)
    updates = op.require_shape(sliding.inward(gradient), places.shape)
    zeros = ops.broadcast_to(updates.like(0), [prod(x.shape)])
    return sliding.outward(ops.reshape(ops.scatter(zeros, [places], updates, 0, "add"), x.shape))


@rule("AvgPool AvgPool3D")
def _average_pool(op: Op, x: Value) -> Value:
    sliding, windows = _pooling(op, x, [])
    return sliding.outward(ops.average_pool(sliding.inward(x), windows, False))


@rule("AvgPoolGrad AvgPool3DGrad")
def _average_pool_gradient(op: Op, sizes: Value, gradient: Value) -> Value:
    return adjoint(lambda x: _average_pool(op, x), op.shape(sizes), widen(gradient))


@rule("LRN")
def _local_response(op: Op, x: Value) -> Value:
    size = 2 * op["depth_radius"] + 1
    result = ops.local_response_norm(
        ops.move_axis(x, -1, 1), size, op["alpha"] * size, op["beta"], op["bias"]
    )
    return ops.move_axis(result, 1, -1)


rule("LRNGrad")(lambda op, gradient, x, _: pulled_back(lambda own: _local_response(op, own), x, gradient))


def _standardized(op: Op, x: Value, mean: Value, variance: Value) -> tuple[Value, Value, Value]:
    """With the mean and the variance that it used."""
    if op["is_training"]:
        mean, centred, variance = ops.moments(x, _other_axes(op, x))
    else:
        mean, variance = _by_channel(op, mean, x), _by_channel(op, variance, x)
        centred = widen(x) - mean
    return centred * (1 / apply("sqrt", variance + op["epsilon"])), flat(mean), flat(variance)


@rule("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def _batch_norm(op: Op, x: Value, scale: Value, shift: Value, *running: Value) -> list[Value]:
    standard, mean, variance = _standardized(op, x, *running)
    updated = [mean, variance]
    if op["is_training"]:
        count = prod(x.shape[axis] for axis in _other_axes(op, x))
        updated[1] = variance * (
            op.graph.integer(count).to(mean.dtype)
            / op.graph.integer(Size.maximum(count - 1, 1)).to(mean.dtype)
        )
        if (share := op["exponential_avg_factor"]) != 1:
            updated = [old * (1 - share) + new * share for old, new in zip(running, updated, strict=True)]
    result = standard * _by_channel(op, scale, x) + _by_channel(op, shift, x)
    return [result, *updated, mean, variance, mean.like(0)][: len(op.node.dtypes)]


@rule("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3")
def _batch_norm_gradient(op: Op, gradient: Value, x: Value, scale: Value, *kept: Value) -> list[Value]:
    axes, gradient = _other_axes(op, x), widen(op.require_shape(gradient, x.shape))
    standard, _, variance = _standardized(op, x, *kept[:2])
    of_scale, of_shift = ops.reduce("add", gradient * standard, axes), ops.reduce("add", gradient, axes)
    if op["is_training"]:
        count = op.graph.integer(prod(x.shape[axis] for axis in axes)).to(gradient.dtype)
        gradient = gradient - of_shift / count - standard * (of_scale / count)
    factor = _by_channel(op, scale / apply("sqrt", variance + op["epsilon"]), x)
    unused = ops.broadcast_to(scale.like(0), [0])
    return [gradient * factor, flat(of_scale), flat(of_shift), unused, unused]
