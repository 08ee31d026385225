"""Operators that rearrange, index or make elements."""

import numpy as np
from onnx import helper

from tests.differential.recipes import recipe
from tests.differential.values import (
    BOOL,
    FLOAT32,
    INT32,
    INT64,
    TRIALS,
    is_fixed,
    least,
    numbers_of,
    require,
    shape_at,
    size_of,
)

TENSORS = range(1, 6)
FAR = np.iinfo(np.int64).max


@recipe(6)
def transpose(draft):
    x = draft.pick("Transpose", range(2, 6))
    draft.op("Transpose", x, perm=draft.random.sample(range(x.rank), x.rank) if draft.chance(0.9) else None)


@recipe(6)
def reshape(draft):
    x = draft.pick("Reshape", TENSORS)
    shape = list(x.shape)
    axis = draft.between(0, x.rank - 1)
    factors = [factor for factor in (2, 3, 4, 8) if not (numbers_of(shape[axis]) % factor).any()]
    if factors and draft.flag():
        factor = draft.choice(factors)
        shape[axis : axis + 1] = [size_of(numbers_of(shape[axis]) // factor), factor]
    elif draft.chance(0.7):
        shape[axis : axis + 2] = [size_of(np.prod([numbers_of(size) for size in shape[axis : axis + 2]], 0))]
    else:
        draft.random.shuffle(shape)
    allows_zero = draft.opset >= 14 and draft.chance(0.3)
    if not allows_zero:
        kept = [i < x.rank and size == x.shape[i] and draft.flag() for i, size in enumerate(shape)]
        # Supple takes a computed 0 as 0, and the specification as a copy of the input's size.
        require(all(least(size) > 0 or x.shape[i : i + 1] == (size,) for i, size in enumerate(shape)))
        free = draft.between(0, len(shape))
        is_determined = all(least(size) > 0 for i, size in enumerate(shape) if i != free)
        shape = [
            -1 if i == free and is_determined else 0 if kept[i] else size for i, size in enumerate(shape)
        ]
    draft.op("Reshape", x, draft.sizes(shape), allowzero=int(allows_zero))


@recipe(2)
def flatten(draft):
    x = draft.pick("Flatten", TENSORS)
    draft.op("Flatten", x, axis=draft.choice([x.rank, draft.axis(x.rank), draft.axis(x.rank)]))


@recipe(3)
def unsqueeze(draft):
    x = draft.pick("Unsqueeze", range(4))
    rank = x.rank + draft.between(1, 2)
    axes = sorted(draft.random.sample(range(rank), rank - x.rank))
    draft.op("Unsqueeze", x, axes=[draft.spell(axis, rank) for axis in axes])


@recipe(2)
def squeeze(draft):
    x = draft.pick("Squeeze", TENSORS, lambda x: 1 in x.shape)
    ones = [draft.spell(axis, x.rank) for axis, size in enumerate(x.shape) if size == 1]
    draft.op("Squeeze", x, axes=ones[draft.between(0, len(ones) - 1) :])


@recipe(7)
def slice_(draft):
    x = draft.pick("Slice", TENSORS)
    axes = draft.axes(x.rank)[:2]
    steps = [draft.choice([1, 1, 1, 2, 3, -1, -1, -2]) if draft.opset >= 10 else 1 for _ in axes]
    near, far = [0, 0, 1, 2, -3, -100], [FAR, FAR, -1, -2, 3, 5, 100]
    starts = [draft.choice(near if step > 0 else far) for step in steps]
    ends = [draft.choice(far if step > 0 else [-FAR, -FAR, *near]) for step in steps]
    if draft.opset >= 10 and len(axes) == 1 and draft.chance(0.25):
        bound = draft.sizes([draft.choice(draft.symbols)])
        starts, ends = (starts, bound) if draft.flag() else (bound, ends)
    draft.op("Slice", x, starts=starts, ends=ends, axes=axes, steps=None if set(steps) == {1} else steps)


@recipe(5)
def concat(draft):
    x = draft.pick("Concat", TENSORS)
    axis = draft.between(0, x.rank - 1)

    def part():
        size = draft.choice([x.shape[axis], draft.size()])
        return draft.operand(x.dtype, [*x.shape[:axis], size, *x.shape[axis + 1 :]])

    parts = [x, *(part() for _ in range(draft.between(0, 2)))]
    draft.op("Concat", *draft.random.sample(parts, len(parts)), axis=draft.spell(axis, x.rank))


@recipe(3)
def split(draft):
    x = draft.pick("Split", TENSORS)
    axis = draft.axis(x.rank)
    if draft.flag():
        count = draft.between(2, 3)
        draft.op("Split", x, axis=axis, outputs=count, num_outputs=count)
    else:
        first = draft.between(0, least(x.shape[axis]))
        parts = [first, size_of(numbers_of(x.shape[axis]) - first)]
        draft.op("Split", x, axis=axis, outputs=2, split=parts if is_fixed(parts[1]) else draft.sizes(parts))


@recipe(4)
def pad(draft):
    x = draft.pick("Pad", range(1, 5))
    mode = draft.choice(["constant", "constant", "edge", "reflect"] + ["wrap"] * (draft.opset >= 19))
    axes = draft.axes(x.rank) if draft.opset >= 18 and draft.flag() else None
    sizes = [least(x.shape[axis]) for axis in axes or range(x.rank)]
    # The specification does not say how a border that is copied goes with one that is cut.
    most = {"constant": lambda size: 3, "reflect": lambda size: min(max(size - 1, 0), 3)}.get(
        mode, lambda n: min(n, 3)
    )
    pads = [
        draft.between(-(mode == "constant" and size >= 2), most(size)) * draft.flag() for size in sizes * 2
    ]
    fill = draft.maybe(draft.elements(x.dtype, (), -3, 3, True))
    draft.op("Pad", x, pads=pads, mode=mode, axes=axes, value=fill, constant_value=fill)


@recipe(3)
def expand(draft):
    x = draft.pick("Expand", range(5))
    shape = [draft.size() if size == 1 else draft.choice([1, size]) for size in x.shape]
    draft.op("Expand", x, draft.sizes([draft.size()] * (x.rank == 0 or draft.flag()) + shape))


@recipe(2)
def tile(draft):
    x = draft.pick("Tile", range(1, 5))
    draft.op("Tile", x, draft.sizes([draft.choice([1, 1, 1, 2, 2, 3, draft.symbols[0]]) for _ in x.shape]))


@recipe(1)
def blocks(draft):
    operator = draft.choice(["DepthToSpace", "SpaceToDepth"])
    doubled = size_of(2 * numbers_of(draft.size()))
    shape = [draft.size(), *([8, draft.size(), 3] if operator == "DepthToSpace" else [3, doubled, 4])]
    x = draft.pick(operator, [4], shape=shape)
    draft.op(operator, x, blocksize=2, mode=draft.maybe("CRD") if operator == "DepthToSpace" else None)


@recipe(1)
def triangle(draft):
    draft.op(
        "Trilu", draft.pick("Trilu", range(2, 5)), k=draft.maybe(draft.between(-3, 3)), upper=draft.flag()
    )


@recipe(0.5)
def center_crop(draft):
    x = draft.pick("CenterCropPad", TENSORS)
    axes = draft.axes(x.rank)[:2]
    draft.op("CenterCropPad", x, draft.sizes([draft.between(1, 6) for _ in axes]), axes=axes)


@recipe(0.5)
def reverse_sequence(draft):
    x = draft.pick("ReverseSequence", range(2, 5))
    time = draft.flag()
    lengths = [draft.generator.integers(0, y.shape[time] + 1, y.shape[1 - time]) for y in x.arrays]
    draft.op("ReverseSequence", x, draft.source(lengths), time_axis=time, batch_axis=1 - time)


@recipe(4)
def gather(draft):
    x = draft.pick("Gather", range(1, 5))
    axis = draft.axis(x.rank)
    shape = [draft.size() for _ in range(draft.between(0, 2))]
    draft.op("Gather", x, draft.indices(shape, x.shape[axis], draft.choice([INT64, INT32])), axis=axis)


@recipe(1)
def gather_at_computed_positions(draft):
    positions = draft.pick([INT32, INT64], range(3))
    rows = max(int(abs(array).max(initial=0)) for array in positions.arrays) + 1
    require(draft.opset >= 11 or positions.holds(lambda y: y >= 0))
    draft.op("Gather", draft.fresh(draft.dtype(), [rows, draft.size()]), positions)


def scatter_reduction(draft, x):
    known = ["add", "mul"] * (draft.opset >= 16) + ["min", "max"] * (draft.opset >= 18)
    return draft.choice(["none", *known]) if x.dtype != BOOL else "none"


@recipe(3)
def by_elements(draft):
    x = draft.pick("Gather", range(1, 5))
    axis = draft.between(0, x.rank - 1)
    shape = [min(least(size), 2) if draft.chance(0.2) else size for size in x.shape]
    shape[axis] = draft.size() if least(x.shape[axis]) else x.shape[axis]
    indices = draft.indices(shape, x.shape[axis], draft.choice([INT64, INT32]))
    axis = draft.spell(axis, x.rank)
    if draft.flag():
        draft.op("GatherElements", x, indices, axis=axis)
    else:
        # Repeated indices apply in order, here and in ONNX Runtime on one thread.
        operator = "ScatterElements" if draft.opset >= 11 else "Scatter"
        draft.op(
            operator,
            x,
            indices,
            draft.operand(x.dtype, shape),
            axis=axis,
            reduction=scatter_reduction(draft, x),
        )


@recipe(2)
def by_tuples(draft):
    x = draft.pick("GatherND", range(1, 5))
    is_gather = draft.flag()
    batch = draft.between(0, x.rank - 1) if is_gather and draft.opset >= 12 else 0
    end = draft.between(batch + 1, x.rank)
    shape = [*x.shape[:batch], draft.size()]
    columns = [draft.indices(shape, size) for size in x.shape[batch:end]]
    arrays = [np.stack([column.arrays[trial] for column in columns], -1) for trial in range(TRIALS)]
    indices = draft.source(arrays, all(column.is_constant for column in columns))
    if is_gather:
        draft.op("GatherND", x, indices, batch_dims=batch)
    else:
        updates = draft.operand(x.dtype, [*shape, *x.shape[end:]])
        draft.op("ScatterND", x, indices, updates, reduction=scatter_reduction(draft, x))


@recipe(1)
def one_hot(draft):
    indices = draft.pick([INT64, INT32], range(3), lambda x: draft.opset >= 11 or x.holds(lambda y: y >= 0))
    values = draft.fresh(draft.choice([FLOAT32, INT64]), [2])
    draft.op(
        "OneHot", indices, draft.argument(draft.between(1, 5)), values, axis=draft.axis(indices.rank + 1)
    )


@recipe(2)
def shape(draft):
    x = draft.pick("Shape")
    bounds = {name: draft.maybe(draft.between(-3, 3)) for name in ("start", "end")}
    draft.op(draft.choice(["Shape", "Shape", "Size"]), x, **bounds)


@recipe(2)
def size_arithmetic(draft):
    """A size that is a formula in others."""
    size = draft.sizes([draft.choice(draft.symbols)])
    for _ in range(draft.between(1, 3)):
        operator = draft.choice(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"])
        is_symbolic = operator not in ("Div", "Mod") and draft.chance(0.3)
        other = draft.choice(draft.symbols) if is_symbolic else draft.choice([-3, -1, 1, 2, 3, 4])
        size = draft.op(operator, size, draft.sizes([other]))
    size = size if size.holds(lambda y: y >= 0) else draft.op("Abs", size)
    require(size.holds(lambda y: y < 100))
    x = draft.pick("Unsqueeze", range(3))
    draft.op("Expand", draft.op("Unsqueeze", x, axes=[x.rank]), size)


@recipe(1)
def filled(draft):
    x = draft.pick()
    dtype = draft.dtype(draft.dtypes("Identity"))
    if x.rank == 2 and draft.flag():
        draft.op("EyeLike", x, k=draft.between(-2, 2), dtype=helper.np_dtype_to_tensor_dtype(dtype))
    else:
        draft.op("ConstantOfShape", draft.sizes(x.shape), value=draft.elements(dtype, [1], -3, 3, True))


@recipe(2)
def range_(draft):
    size = draft.choice(draft.symbols)
    dtype = draft.dtype([INT64, INT64, INT32, FLOAT32])
    x = draft.find(lambda x: size in x.shape)
    if x and draft.chance(0.8):
        end = draft.cast(draft.op("Gather", draft.op("Shape", x), draft.constant(x.shape.index(size))), dtype)
    else:
        end = draft.source([np.array(shape_at([size], trial)[0], dtype) for trial in range(TRIALS)])
    start, step = draft.argument(draft.choice([0, 0, 1, -2]), dtype), draft.choice([1, 1, 2, 3, -1, -2])
    draft.op("Range", *((start, end) if step > 0 else (end, start)), draft.argument(step, dtype))
