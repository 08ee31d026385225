"""XLA's gather and scatter, which move a window of the operand for each of a batch of indices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.lax import GatherScatterMode

from supple._adapters.building import (
    Dim,
    apply,
    clamp,
    filled,
    inverse,
    is_within,
    item,
    padded,
    positions,
    refuse_if,
    where,
)
from supple._native import Value, ops
from supple.jax._rules.movement import as_index, clamped_start
from supple.jax._rules.registry import Op, rule

_COMBINERS = {
    "scatter": "",
    "scatter-add": "add",
    "scatter-sub": "add",
    "scatter-mul": "mul",
    "scatter-min": "min",
    "scatter-max": "max",
}


class _Windows:
    """Their axes are: the whole ones before, the batch, the indexed ones, and the whole ones after."""

    def __init__(self, x: Value, indices: Value, sizes: Sequence[Dim], numbers: Any) -> None:
        offsets, collapsed, started, operand_batches, index_batches = numbers
        graph, batch = x.graph, indices.shape[:-1]
        self.axes = sorted({*started, *operand_batches})
        whole = [axis for axis in range(x.rank) if axis not in self.axes]
        is_run = self.axes == list(range(self.axes[0], self.axes[-1] + 1))
        self.first = self.axes[0] if is_run else 0
        self.order = [*whole[: self.first], *self.axes, *whole[self.first :]]
        """Of the operand's axes, so that those that are indexed are consecutive."""
        shape = [*batch, *(sizes[axis] for axis in self.axes)]
        self.is_inside = graph.real(1, "bool")
        self.subscripts = []
        for number, axis in enumerate(self.axes):
            if axis in operand_batches:
                subscript = positions(graph, shape, index_batches[operand_batches.index(axis)])
            else:
                start = ops.unsqueeze(
                    as_index(item(indices, started.index(axis), -1)), range(len(batch), len(shape))
                )
                room = x.shape[axis] - sizes[axis]
                self.is_inside = apply("and", self.is_inside, is_within(start, room + 1))
                subscript = clamp(start, 0, room) + positions(graph, shape, len(batch) + number)
            self.subscripts.append(ops.broadcast_to(subscript, shape))
        self.is_inside = ops.broadcast_to(self.is_inside, shape)
        # What each axis of that layout is: one of the operand's, or -1, -2... for those of the batch.
        labels = [*whole[: self.first], *range(-1, -len(batch) - 1, -1), *self.axes, *whole[self.first :]]
        kept = [axis for axis in range(x.rank) if axis not in (*collapsed, *operand_batches)]
        self._dropped = [place for place, label in enumerate(labels) if label >= 0 and label not in kept]
        windows, batches = iter(kept), iter(range(-1, -len(batch) - 1, -1))
        remaining = [label for label in labels if label < 0 or label in kept]
        # For keys, the axis of their words is one more window.
        is_window = [
            place in offsets or place >= len(batch) + len(offsets) for place in range(len(remaining))
        ]
        self._outer = [remaining.index(next(windows if window else batches)) for window in is_window]
        self._after = len(whole) - self.first

    def mask(self) -> Value:
        """Whether each window lies within the operand, ready to broadcast."""
        return ops.unsqueeze(self.is_inside, range(-self._after, 0))

    def outward(self, found: Value) -> Value:
        return ops.transpose(ops.squeeze(found, self._dropped), self._outer)

    def inward(self, updates: Value) -> Value:
        return ops.unsqueeze(ops.transpose(updates, inverse(self._outer)), self._dropped)


@rule("gather")
def _gather(op: Op, x: Value, indices: Value) -> Value:
    numbers, sizes = op["dimension_numbers"], [*op.sizes("slice_sizes"), *x.shape[-1:]][: x.rank]
    fills, started = op["mode"] == GatherScatterMode.FILL_OR_DROP, numbers.start_index_map
    if any(size == 0 for size in (*x.shape, *op.shape)):
        return filled(op.graph, 0, op.dtype, op.shape)
    # With symbolic sizes, JAX spells a plain slice so.
    is_slice = not started or (indices.rank == 1 and not fills)
    for axis, size in enumerate(sizes):
        if axis in started and is_slice:
            x = ops.narrow(
                x, axis, clamped_start(op, item(indices, started.index(axis)), x.shape[axis], size), size, 1
            )
        elif axis not in (*started, *numbers.operand_batching_dims):
            x = ops.narrow(x, axis, 0, size, 1)
    if is_slice and indices.rank == 1:
        return ops.reshape(x, op.shape)
    refuse_if(not started and not numbers.operand_batching_dims, "it has no indices")
    windows = _Windows(x, indices, sizes, numbers)
    found = ops.gather(ops.transpose(x, windows.order), windows.subscripts, windows.first)
    if fills:
        is_key = x.rank != len(op["slice_sizes"])
        fill = np.asarray(np.iinfo(np.uint32).max if is_key else op["fill_value"]).astype(op.dtype)
        found = where(windows.mask(), found, op.translation.constant(fill))
    return windows.outward(found)


@rule(" ".join(_COMBINERS))
def _scatter(op: Op, x: Value, indices: Value, updates: Value) -> Value:
    numbers, combiner = op["dimension_numbers"], _COMBINERS[op.node.name]
    refuse_if(op.node.name == "scatter" and op["update_jaxpr"] is not None, "it applies a function")
    refuse_if(not numbers.scatter_dims_to_operand_dims, "it has no indices")
    if any(size == 0 for size in (*x.shape, *updates.shape)):
        return x
    single = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    extents = iter([*(updates.shape[axis] for axis in numbers.update_window_dims), *x.shape[-1:]])
    sizes = [1 if axis in single else next(extents) for axis in range(x.rank)]
    # An axis whose window is only its start counts as indexed, from 0.
    short = [
        axis
        for axis, size in enumerate(sizes)
        if axis not in (*numbers.scatter_dims_to_operand_dims, *numbers.operand_batching_dims)
        and not op.graph.is_equal(size, x.shape[axis])
    ]
    numbers = numbers._replace(scatter_dims_to_operand_dims=(*numbers.scatter_dims_to_operand_dims, *short))
    windows = _Windows(x, padded(indices, indices.rank - 1, 0, len(short)), sizes, numbers)
    x, updates, subscripts = ops.transpose(x, windows.order), windows.inward(updates), windows.subscripts
    updates = -updates if op.node.name == "scatter-sub" else updates
    combiner = {"add": "max", "mul": "min"}.get(combiner, combiner) if x.dtype == "bool" else combiner
    if op["mode"] == GatherScatterMode.CLIP:
        result = ops.scatter(x, subscripts, updates, windows.first, combiner)
    elif combiner == "add":
        result = ops.scatter(x, subscripts, where(windows.mask(), updates, -0.0), windows.first, combiner)
    else:  # A window that is out of range goes to one more row.
        subscripts[0] = where(windows.is_inside, subscripts[0], x.shape[windows.first])
        longer = ops.scatter(padded(x, windows.first, 0, 1), subscripts, updates, windows.first, combiner)
        result = padded(longer, windows.first, 0, -1)
    return ops.transpose(result, inverse(windows.order))
