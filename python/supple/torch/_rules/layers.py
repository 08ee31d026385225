"""Products, convolutions, pooling, norms and attention."""

import json
from collections.abc import Sequence
from math import prod
from typing import Any

from supple._adapters.building import Dim, apply, equal, is_float, refuse_if, where, widen
from supple._native import Value, Windows, kernel_outputs, ops
from supple.torch._rules.registry import Op, first_result_only, rule

# With fewer, adding a product's result to its pixel costs more than computing it.
_FEWEST_FILTERS_TO_FOLD = 64


@rule("mm.default", "bmm.default")
def _product(op: Op, a: Value, b: Value) -> Value:
    refuse_if(not is_float(op.dtype), "it multiplies integers")
    return ops.matmul(widen(a), widen(b))


@rule("addmm.default")
def _affine(op: Op, bias: Value, a: Value, b: Value, beta: Any, alpha: Any) -> Value:
    product = _product(op, a, b) if alpha == 1 else _product(op, a, b) * op.factor(alpha)
    if beta == 0:  # Then not even a NaN in the bias counts.
        return product
    return product + (widen(bias) if beta == 1 else widen(bias) * op.factor(beta))


def _each(values: Sequence[Any], count: int) -> list[Any]:
    """One value stands for every axis."""
    return list(values) * count if len(values) == 1 else list(values)


def _swapped(x: Value, first: int, second: int) -> Value:
    order = list(range(x.rank))
    order[first], order[second] = second, first
    return ops.transpose(x, order)


class _Convolution:
    def __init__(
        self,
        weight: Value,
        strides: Sequence[int],
        padding: Sequence[Dim],
        dilations: Sequence[int],
        groups: int,
    ) -> None:
        refuse_if(not is_float(weight.dtype), "it multiplies integers")
        self._weight, self._groups, self._window = widen(weight), groups, weight.shape[2:]
        self._strides, self._padding, self._dilations = (
            _each(x, weight.rank - 2) for x in (strides, padding, dilations)
        )

    def forward(self, x: Value) -> Value:
        return ops.conv(widen(x), self._weight, self._groups, self._windows(self._padding))

    def adjoint(self, y: Value, sizes: Sequence[Dim]) -> Value:
        """The transposed convolution, whose result has these sizes in space."""
        return ops.transposed_conv(
            widen(y), self._weight, self._groups, self._windows(self._overhang(y, sizes))
        )

    def input_gradient(self, y: Value, sizes: Sequence[Dim]) -> Value:
        """Where a stride does not divide the window, the adjoint would pad the weights with zeros.

        Then one product gives every window's share from the weights as they lie, and the shares are added up.
        """
        filters, channels = self._weight.shape[:2]
        constant = all(isinstance(size, int) for size in (filters, *self._window))
        if not (
            constant
            and self._groups == 1
            and filters >= _FEWEST_FILTERS_TO_FOLD
            and any(taps % step for taps, step in zip(self._window, self._strides, strict=True))
        ):
            return self.adjoint(y, sizes)
        pixels = _swapped(ops.reshape(widen(y), [y.shape[0], filters, prod(y.shape[2:])]), 1, 2)
        shares = ops.matmul(pixels, ops.reshape(self._weight, [filters, channels * prod(self._window)]))
        return ops.fold_windows(_swapped(shares, 1, 2), sizes, self._windows(self._padding))

    def weight_gradient(self, x: Value, y: Value) -> Value:
        """A convolution whose window is all of `y`, and whose channels are the batch."""
        batch, channels, *space = x.shape
        x = ops.reshape(widen(x), [batch, self._groups, channels // self._groups, *space])
        x = ops.reshape(_swapped(x, 0, 2), [channels // self._groups, self._groups * batch, *space])
        after = self._overhang(y, space)
        windows = Windows(y.shape[2:], self._dilations, self._strides, self._padding, after, False)
        return _swapped(ops.conv(x, _swapped(widen(y), 0, 1), self._groups, windows), 0, 1)

    def _overhang(self, y: Value, sizes: Sequence[Dim]) -> list[Dim]:
        """How far the last window reaches past the end."""
        axes = zip(
            y.shape[2:], self._strides, self._window, self._dilations, self._padding, sizes, strict=True
        )
        return [
            (count - 1) * step + (taps - 1) * gap + 1 - before - size
            for count, step, taps, gap, before, size in axes
        ]

    def _windows(self, after: Sequence[Dim]) -> Windows:
        return Windows(self._window, self._strides, self._dilations, self._padding, after, False)


@rule("convolution")
def _convolve(op: Op, x: Value, weight: Value, bias: Value | None, *settings: Any) -> Value:
    strides, padding, dilations, is_transposed, _, groups = settings
    convolution = _Convolution(weight, strides, padding, dilations, groups)
    result = convolution.adjoint(x, op.shape[2:]) if is_transposed else convolution.forward(x)
    return result if bias is None else result + ops.along_axis(widen(bias), 1, x.rank)


@rule("convolution_backward")
def _convolve_backward(op: Op, gradient: Value, x: Value, weight: Value, *settings: Any) -> list[Value]:
    _, strides, padding, dilations, is_transposed, _, groups, _ = settings
    convolution = _Convolution(weight, strides, padding, dilations, groups)
    total = ops.reshape(ops.reduce("add", widen(gradient), [0, *range(2, x.rank)]), [gradient.shape[1]])
    if not is_transposed:
        return [
            convolution.input_gradient(gradient, x.shape[2:]),
            convolution.weight_gradient(x, gradient),
            total,
        ]
    of_x = convolution.forward(gradient)
    for axis in range(2, x.rank):
        of_x = ops.narrow(of_x, axis, 0, x.shape[axis], 1)
    return [of_x, convolution.weight_gradient(gradient, x), total]


def _pooling(
    op: Op,
    x: Value,
    count: int,
    window: Sequence[int],
    strides: Sequence[int],
    padding: Sequence[int],
    dilations: Sequence[int],
    rounds_up: bool,
) -> tuple[Value, Windows]:
    """The input with a batch, and its windows over the last `count` axes."""
    refuse_if(not is_float(x.dtype), "it pools integers")
    window, strides, padding, dilations = (
        _each(x, count) for x in (window, strides or window, padding, dilations)
    )
    batched = x if x.rank == count + 2 else ops.reshape(x, [1, *x.shape])
    return batched, Windows(window, strides, dilations, padding, padding, rounds_up)


def _max_pool(op: Op, count: int, x: Value, *settings: Any) -> list[Value]:
    x, windows = _pooling(op, x, count, *settings)
    positions = apply("rem", ops.max_pool_positions(x, windows), op.graph.integer(prod(x.shape[2:])))
    return [op.shaped(ops.max_pool(x, windows)), op.shaped(positions)]


def _average_pool(op: Op, count: int, x: Value, *settings: Any) -> Value:
    window, strides, padding, rounds_up, counts_padding, divisor = settings
    refuse_if(divisor is not None, "it has a divisor of its own")
    return op.shaped(
        ops.average_pool(*_pooling(op, x, count, window, strides, padding, [1], rounds_up), counts_padding)
    )


rule("max_pool2d_with_indices")(lambda op, *arguments: _max_pool(op, 2, *arguments))
rule("max_pool3d_with_indices")(lambda op, *arguments: _max_pool(op, 3, *arguments))
rule("avg_pool2d")(lambda op, *arguments: _average_pool(op, 2, *arguments))
rule("avg_pool3d")(lambda op, *arguments: _average_pool(op, 3, *arguments))


@rule("max_pool2d_with_indices_backward")
def _max_pool_backward(op: Op, gradient: Value, x: Value, *settings: Any) -> Value:
    def flat(value: Value) -> Value:
        return ops.reshape(value, [*value.shape[:-2], prod(value.shape[-2:])])

    updates = flat(widen(gradient))
    zeros = ops.broadcast_to(updates.like(0), flat(x).shape)
    return op.shaped(ops.scatter_elements(zeros, flat(settings[-1]), updates, -1, "add"))


def _normalized(x: Value, axes: Sequence[int], epsilon: float) -> list[Value]:
    """And the mean, and one over the deviation."""
    mean, centred, variance = ops.moments(x, axes)
    inverse = 1 / apply("sqrt", variance + epsilon)
    return [centred * inverse, mean, inverse]


def _scale_and_shift(x: Value, scale: Value | None, shift: Value | None, axis: int | None = None) -> Value:
    for name, operand in [("mul", scale), ("add", shift)]:
        if operand is not None:
            x = apply(
                name, x, (operand if axis is None else ops.along_axis(operand, axis, x.rank)).to(x.dtype)
            )
    return x


@rule("native_layer_norm")
def _layer_norm(
    op: Op, x: Value, shape: Sequence[Dim], scale: Value | None, shift: Value | None, epsilon: float
) -> list[Value]:
    normalized, mean, inverse = _normalized(x, range(x.rank - len(shape), x.rank), epsilon)
    return [_scale_and_shift(normalized, scale, shift), mean, inverse]


@rule("native_group_norm")
def _group_norm(op: Op, x: Value, scale: Value | None, shift: Value | None, *settings: Any) -> list[Value]:
    *_, groups, epsilon = settings
    batch, channels, *space = x.shape
    grouped = ops.reshape(x, [batch, groups, channels // groups, *space])
    normalized, mean, inverse = _normalized(grouped, range(2, grouped.rank), epsilon)
    return [
        _scale_and_shift(op.shaped(normalized), scale, shift, 1),
        op.shaped(mean, 1),
        op.shaped(inverse, 2),
    ]


@rule("_native_batch_norm_legit_no_training")
def _batch_norm(op: Op, x: Value, scale: Value | None, shift: Value | None, *settings: Any) -> list[Value]:
    mean, variance, _, epsilon = settings
    factor = _scale_and_shift(1 / apply("sqrt", widen(variance) + epsilon), scale, None)
    offset = _scale_and_shift(-widen(mean) * factor, None, shift)
    unused = [ops.broadcast_to(factor.like(0), op.shape_of(position)) for position in (1, 2)]
    return [_scale_and_shift(widen(x), factor, offset, 1), *unused]


def _attend(
    op: Op, query: Value, key: Value, value: Value, is_causal: bool, mask: Value | None, scale: float | None
) -> tuple[Value, Value]:
    """The scores, and the result."""
    masks = [] if mask is None else [mask]
    if is_causal:
        rows = ops.along_axis(op.graph.iota(query.shape[2]), 0, 2)
        masks.append(apply("less_equal", op.graph.iota(key.shape[2]), rows))
    scores, _, result = ops.attention(query, key, value, scale, masks)
    return scores, result


@rule("_scaled_dot_product_flash_attention_for_cpu")
def _attention(op: Op, query: Value, key: Value, value: Value, *settings: Any) -> list[Value]:
    dropout, is_causal, mask, scale = settings
    refuse_if(dropout, "it has dropout")
    scores, result = _attend(op, query, key, value, is_causal, mask, scale)
    greatest = ops.reduce("max", scores, [-1])
    log_sum = greatest + apply("log", ops.reduce("add", apply("exp", scores - greatest), [-1]))
    return [result, op.shaped(where(equal(greatest, float("-inf")), greatest.like(0), log_sum), 1)]


# CUDA's kernels keep more for their backward passes, in layouts of their own. Only PyTorch can give that.
@rule("_scaled_dot_product_efficient_attention", "_scaled_dot_product_cudnn_attention")
@first_result_only
def _attention_with_bias(op: Op, query: Value, key: Value, value: Value, *settings: Any) -> list[Value]:
    bias, _, dropout, is_causal, *_, scale = settings
    refuse_if(dropout, "it has dropout")
    return [_attend(op, query, key, value, is_causal, bias, scale)[1]]


@rule("_scaled_dot_product_flash_attention")
@first_result_only
def _flash_attention(op: Op, query: Value, key: Value, value: Value, *settings: Any) -> list[Value]:
    dropout, is_causal, _, scale = settings
    refuse_if(
        is_causal and query.shape[2] != key.shape[2], "it is causal, with more keys than queries or fewer"
    )
    return _attention_with_bias(op, query, key, value, None, False, dropout, is_causal, scale)


@rule("supple.kernel")
def _kernel(op: Op, inputs: list[Value], source: str) -> list[Value]:
    return op.graph.kernel(source.encode(), inputs)


@rule("supple.kernel_gradient")
def _kernel_gradient(op: Op, inputs: list[Value], source: str, steps: str) -> list[Value]:
    # One tensor may be passed twice, or follow from another.
    inputs = list(map(op.graph.distinct_copy, inputs))
    count = len(kernel_outputs(source.encode())[0])
    results = op.graph.kernel(source.encode(), inputs[:count])
    for positions in json.loads(steps):
        results = [result for result in results if is_float(result.dtype)]
        seeds, count = inputs[count : count + len(results)], count + len(results)
        results = op.graph.gradients(results, seeds, [inputs[position] for position in positions])
    return results
