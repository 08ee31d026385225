"""Products, convolutions and pooling."""

import math
from math import prod
from string import ascii_letters

from supple._adapters.building import flat, inverse, is_float, refuse_if, widen
from supple._native import Value, Windows, ops
from supple.jax._rules.movement import spread
from supple.jax._rules.registry import Op, rule


def _factor(op: Op, x: Value) -> Value:
    """In the type in which it is multiplied and summed."""
    if op.dtype == "bool":
        return x.to("int32")
    return widen(x.to(op.dtype) if not is_float(x.dtype) or op.dtype == "float64" else x)


@rule("dot_general")
def _product(op: Op, a: Value, b: Value) -> Value:
    refuse_if(a.rank + b.rank > len(ascii_letters), "it has too many axes")
    (summed, batches), first, second = (
        op["dimension_numbers"],
        ascii_letters[: a.rank],
        list(ascii_letters[a.rank :][: b.rank]),
    )
    for own, other in [*zip(*summed, strict=True), *zip(*batches, strict=True)]:
        second[other] = first[own]
    kept = [
        *(first[axis] for axis in batches[0]),
        *(one for one in first if one not in second),
        *(one for one in second if one not in first),
    ]
    a, b = _factor(op, a), _factor(op, b)
    common = a.dtype if a.dtype == b.dtype else "float64"
    return ops.einsum(f"{first},{''.join(second)}->{''.join(kept)}", [a.to(common), b.to(common)])


@rule("conv_general_dilated")
def _convolve(op: Op, x: Value, weight: Value) -> Value:
    refuse_if(not is_float(op.dtype), "it multiplies integers")
    refuse_if(x.rank == 2, "it has no axis in space")
    of_x, of_weight, of_result = op["dimension_numbers"]
    x, weight = ops.transpose(_factor(op, x), of_x), ops.transpose(_factor(op, weight), of_weight)
    groups, (before, after) = op["feature_group_count"], op.padding()
    if (parts := op["batch_group_count"]) != 1:  # The parts of the batch become groups of channels.
        batch, channels, *space = x.shape
        x = ops.move_axis(ops.reshape(x, [parts, batch // parts, channels, *space]), 0, 1)
        x, groups = ops.reshape(x, [batch // parts, parts * channels, *space]), parts
    strides, gaps, steps = op["window_strides"], op["rhs_dilation"], op["lhs_dilation"]
    refuse_if(
        not all(isinstance(one, int) for one in (groups, *strides, *gaps, *steps)), "a stride is symbolic"
    )
    filters, channels, *window = weight.shape
    if set(steps) != {1} and set(strides) == {1}:
        # It is a transposed convolution, which multiplies none of the zeros between the pixels.
        by_channel = ops.move_axis(ops.reshape(weight, [groups, filters // groups, channels, *window]), 1, 2)
        weight = ops.reshape(by_channel, [groups * channels, filters // groups, *window])
        for axis in range(2, weight.rank):
            weight = ops.flip(weight, axis)
        cut_before, cut_after = (
            [(taps - 1) * gap - amount for taps, gap, amount in zip(window, gaps, side, strict=True)]
            for side in (before, after)
        )
        result = ops.transposed_conv(
            x, weight, groups, Windows(window, steps, gaps, cut_before, cut_after, False)
        )
    else:
        x = spread(x, [1, 1, *steps], x.like(0))
        result = ops.conv(x, weight, groups, Windows(window, strides, gaps, before, after, False))
    return ops.transpose(result, inverse(of_result))


@rule("reduce_window_sum reduce_window_min reduce_window_max")
def _pool(op: Op, x: Value) -> Value:
    kind = op.node.name.removeprefix("reduce_window_").replace("sum", "add")
    refuse_if(
        set(op["base_dilation"]) - {1} and kind != "add" and not is_float(x.dtype), "it spreads integers"
    )
    refuse_if(not all(isinstance(one, int) for one in op["window_strides"]), "a stride is symbolic")
    x = spread(
        widen(x), op["base_dilation"], widen(x).like({"add": 0, "min": math.inf, "max": -math.inf}[kind])
    )
    window = op.sizes("window_dimensions")
    return ops.reduce_windows(
        kind, x, window, op["window_strides"], op["window_dilation"], op.padding()[0], op.shape
    )


def _selected(op: Op, x: Value) -> Value:
    """The row-major position of the element that each window selects."""
    name = op["select_prim"].name
    refuse_if(name not in ("ge", "le") or not is_float(x.dtype), "it selects neither a maximum nor a minimum")
    refuse_if(set(op["base_dilation"] or []) - {1}, "it spreads its operand")
    gaps, (before, after) = op["window_dilation"] or [1] * x.rank, op.padding()
    sides = zip(op["window_dimensions"], op["padding"], strict=True)
    refuse_if(
        any(
            isinstance(one, int) and isinstance(taps, int) and one >= taps
            for taps, ends in sides
            for one in ends
        ),
        "a window may lie wholly in the padding",
    )
    windows = Windows(op.sizes("window_dimensions"), op["window_strides"], gaps, before, after, False)
    return ops.squeeze(
        ops.max_pool_positions(ops.unsqueeze(x if name == "ge" else -x, [0, 1]), windows), [0, 1]
    )


@rule("select_and_scatter_add")
def _pool_gradient(op: Op, gradient: Value, x: Value) -> Value:
    zeros = ops.broadcast_to(widen(gradient).like(0), [prod(x.shape)])
    return ops.reshape(ops.scatter(zeros, [_selected(op, x)], widen(gradient), 0, "add"), x.shape)


rule("select_and_gather_add")(lambda op, tangent, x: ops.gather(flat(tangent), [_selected(op, x)], 0))
