"""Products, windows, norms and the other layers of networks."""

import numpy as np

from tests.differential.recipes import recipe
from tests.differential.values import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOATS,
    INT32,
    TRIALS,
    is_fixed,
    least,
    require,
    shape_at,
)

WIDTHS = [1, 2, 3, 4, 8, 16, 17, 24, 40]
# For the norms and attention, which ONNX Runtime computes partly in float32 even on float64.
NARROW = [FLOAT32, FLOAT16]


def is_filled(x):
    return all(least(size) > 0 for size in x.shape[1:])


def weight(draft, dtype, *shape):
    return draft.fresh(dtype, shape, -1, 1, weight=0.85)


def image(draft, operator, ranks=(3, 4, 4, 4, 5), dtypes=None):
    """A batch with a fixed number of channels, and no other empty axis."""
    rank = draft.choice(ranks)
    space = [
        draft.choice([draft.symbols[2], draft.symbols[2], draft.symbols[1], 3, 6]) for _ in range(rank - 2)
    ]
    shape = [draft.choice([1, 2, draft.symbols[0]]), draft.choice(WIDTHS[:6]), *space]
    return draft.pick(dtypes or operator, ranks, lambda x: is_fixed(x.shape[1]) and is_filled(x), shape)


@recipe(8)
def matmul(draft):
    x = draft.pick("MatMul", range(1, 5))
    other = draft.choice([draft.size(), draft.choice(WIDTHS)])
    batch = draft.narrower(x.shape[:-2]) if draft.chance(0.4) else []
    if draft.chance(0.75):
        shape = [*batch, x.shape[-1], other] if draft.chance(0.9) else [x.shape[-1]]
        draft.op("MatMul", x, draft.operand(x.dtype, shape, low=-1, high=1))
    else:
        draft.op("MatMul", draft.operand(x.dtype, [*batch, other, x.shape[-2:][0]], low=-1, high=1), x)


@recipe(2)
def gemm(draft):
    x = draft.pick(FLOATS, [2])
    flip_x, flip_y, columns = draft.flag(), draft.flag(), draft.size()
    rows, depth = x.shape[:: -1 if flip_x else 1]
    y = weight(draft, x.dtype, *[depth, columns][:: -1 if flip_y else 1])
    bias = draft.fresh(x.dtype, draft.narrower([rows, columns])) if draft.chance(0.8) else None
    draft.op("Gemm", x, y, bias, transA=flip_x, transB=flip_y, alpha=draft.maybe(0.5), beta=draft.maybe(-2.0))


@recipe(2)
def einsum(draft):
    x = draft.pick("Einsum", range(1, 5))
    sizes = {**dict(zip("abcd", x.shape, strict=False)), "e": draft.size()}
    # ONNX Runtime divides by zero on an empty axis.
    require(all(map(least, sizes.values())))
    terms = ["abcd"[: x.rank]]
    terms += [
        "".join(draft.random.sample(list(sizes), draft.between(1, 2))) for _ in range(draft.between(0, 2))
    ]
    letters = sorted(set("".join(terms)))
    result = "->" + "".join(draft.random.sample(letters, draft.between(0, len(letters))))
    others = [draft.operand(x.dtype, [sizes[letter] for letter in term]) for term in terms[1:]]
    draft.op("Einsum", x, *others, equation=",".join(terms) + (result if draft.chance(0.8) else ""))


def window(draft, x, dilates=True):
    """The attributes of a window that fits the padded input at every trial."""
    count = x.rank - 2
    kernel = [3] * count if draft.chance(0.3) else [draft.between(1, 4) for _ in range(count)]
    strides = [draft.choice([1, 1, 2, 3]) for _ in kernel] if draft.flag() else [1] * count
    if draft.chance(0.15):
        # With a window shorter than its stride, implementations disagree on the padding.
        require(all(size >= stride for size, stride in zip(kernel, strides, strict=True)))
        return {
            "kernel_shape": kernel,
            "strides": strides,
            "auto_pad": draft.choice(["SAME_UPPER", "SAME_LOWER"]),
        }
    dilations = [draft.choice([1, 1, 1, 2]) if dilates else 1 for _ in kernel]
    pads = [draft.choice([size // 2, draft.between(0, size - 1)]) for size in kernel * 2]
    for i, size in enumerate(x.shape[2:]):
        require(least(size) + pads[i] + pads[count + i] > (kernel[i] - 1) * dilations[i])
    return {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": pads}


def groups_of(draft, x):
    channels = x.shape[1]
    return draft.choice([1, 1, channels, *(count for count in (2, 4) if channels % count == 0)])


@recipe(8)
def convolution(draft):
    x = image(draft, "Conv")
    groups, attributes = groups_of(draft, x), window(draft, x)
    features = groups * draft.choice(WIDTHS if groups == 1 else [1, 1, 2, 3])
    kernel = weight(draft, x.dtype, features, x.shape[1] // groups, *attributes["kernel_shape"])
    y = draft.op("Conv", x, kernel, draft.maybe(weight(draft, x.dtype, features)), group=groups, **attributes)
    if draft.chance(0.3):
        batch_norm(draft, y)


@recipe(2)
def transposed_convolution(draft):
    x = image(draft, "ConvTranspose", (3, 4, 4))
    groups, attributes = groups_of(draft, x), window(draft, x)
    features = draft.between(1, 4)
    kernel = weight(draft, x.dtype, x.shape[1], features, *attributes["kernel_shape"])
    if "pads" in attributes:
        attributes["output_padding"] = draft.maybe(
            [draft.between(0, step - 1) for step in attributes["strides"]]
        )
    bias = draft.maybe(weight(draft, x.dtype, groups * features))
    draft.op("ConvTranspose", x, kernel, bias, group=groups, **attributes)


@recipe(5)
def pool(draft):
    operator = draft.choice(["MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool"])
    x = image(draft, operator)
    attributes = window(draft, x, draft.opset >= 19 or (operator == "MaxPool" and draft.opset >= 10))
    if "pads" in attributes:
        attributes["ceil_mode"] = draft.flag()
        # A dilated window can step over a short input, and hold nothing.
        require(all(least(n) >= step for n, step in zip(x.shape[2:], attributes["dilations"], strict=True)))
    outputs = 2 if operator == "MaxPool" and x.is_exact and draft.chance(0.2) else 1
    options = {"count_include_pad": draft.flag(), "p": draft.between(1, 3), "storage_order": 0}
    draft.op(operator, x, outputs=outputs, **attributes, **options)


@recipe(1)
def global_pool(draft):
    operator = draft.choice(["GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"])
    draft.op(operator, image(draft, operator))


@recipe(3)
def resize(draft):
    x = image(draft, "Resize", (3, 4, 4), [FLOAT32])
    # Powers of two keep the coordinates exact, so that the nearest element is beyond doubt.
    scales = np.array([1, 1, *(draft.choice([1, 2, 2, 4, 0.5]) for _ in x.shape[2:])], FLOAT32)
    mode = draft.choice(["nearest", "linear"] + ["cubic"] * (draft.opset >= 11 and x.rank == 4))
    if draft.opset < 11:
        draft.op("Resize" if draft.opset == 10 else "Upsample", x, scales=np.maximum(scales, 1), mode=mode)
        return
    transforms = ["half_pixel", "asymmetric", "pytorch_half_pixel"] + ["align_corners"] * (mode != "nearest")
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": draft.choice(transforms),
        "nearest_mode": draft.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
        "exclude_outside": draft.flag() * (mode == "cubic"),
        "roi": draft.constant([], FLOAT32) if draft.opset < 13 else None,
    }
    if mode != "nearest" and draft.opset >= 13 and least(x.shape[0]) > 0 and draft.flag():
        sizes = draft.sizes([*x.shape[:2], *(draft.choice([2, 5, draft.symbols[2]]) for _ in x.shape[2:])])
        draft.op("Resize", x, sizes=sizes, antialias=draft.flag() * (x.rank == 4), **attributes)
    else:
        # Where a size is rounded down, ONNX Runtime and the specification disagree on the scale.
        require(not any((np.array(y.shape) * scales % 1).any() for y in x.arrays))
        draft.op("Resize", x, scales=scales, **attributes)


@recipe(4)
def softmax(draft):
    operator = draft.choice(["Softmax", "Softmax", "LogSoftmax", "Hardmax"])
    x = draft.pick(operator, range(1, 5))
    draft.op(operator, x, axis=draft.choice([x.rank - 1, draft.axis(x.rank)]))


@recipe(1)
def batch_norm(draft, x=None):
    x = x or image(draft, "BatchNormalization")
    statistics = [weight(draft, x.dtype, x.shape[1]) for _ in range(3)]
    draft.op("BatchNormalization", x, *statistics, draft.fresh(x.dtype, [x.shape[1]], 0.5, 2), epsilon=0.125)


@recipe(2)
def channel_norm(draft):
    operator = draft.choice(["InstanceNormalization", "GroupNormalization", "LRN"])
    x = image(draft, operator, [4] if operator == "LRN" else (3, 4, 5), NARROW)
    factors = [] if operator == "LRN" else [weight(draft, x.dtype, x.shape[1]) for _ in range(2)]
    draft.op(
        operator,
        x,
        *factors,
        epsilon=0.125,
        num_groups=groups_of(draft, x),
        size=draft.choice([1, 3, 5]),
        alpha=0.5,
    )


@recipe(3)
def row_norm(draft):
    operator = draft.choice(
        ["LayerNormalization", "LayerNormalization", "RMSNormalization", "LpNormalization"]
    )
    x = draft.pick(NARROW, range(1, 5))
    axis = draft.choice([-1, draft.axis(x.rank)])
    require(all(least(size) > 0 for size in x.shape[axis:]))
    count = {"LpNormalization": 0, "RMSNormalization": 1}.get(operator, draft.between(1, 2))
    factors = [weight(draft, x.dtype, *x.shape[axis:]) for _ in range(count)]
    outputs = draft.choice([1, 1, 3]) if operator == "LayerNormalization" and x.dtype == FLOAT32 else 1
    draft.op(operator, x, *factors, outputs=outputs, axis=axis, epsilon=0.125, p=draft.between(1, 2))


@recipe(2)
def spelled_attention(draft):
    query = draft.pick(FLOATS, [3, 4])
    *batch, rows, depth = query.shape
    length = draft.choice([rows, draft.size()])
    key = draft.operand(query.dtype, [*batch, length, depth], low=-1, high=1)
    order = [*range(len(batch)), query.rank - 1, query.rank - 2]
    scores = draft.op("MatMul", query, draft.op("Transpose", key, perm=order))
    scores = draft.op(draft.choice(["Mul", "Div"]), scores, draft.constant(0.5, query.dtype))
    if draft.flag():
        scores = draft.op("Add", scores, draft.fresh(query.dtype, draft.narrower(scores.shape)))
    shares = draft.op("Softmax", scores, axis=query.rank - 1)
    draft.op("MatMul", shares, draft.operand(query.dtype, [*batch, length, draft.choice(WIDTHS)]))


@recipe(2)
def attention(draft):
    shape = [
        draft.choice([1, draft.symbols[1]]),
        draft.choice([1, 2, 4]),
        draft.symbols[2],
        draft.choice([2, 8]),
    ]
    query = draft.pick(NARROW, [4], lambda x: is_filled(x) and is_fixed(x.shape[1]), shape)
    batch, heads, rows, depth = query.shape
    shared, length = groups_of(draft, query), draft.choice([rows, *draft.symbols[1:]])
    key = draft.operand(query.dtype, [batch, shared, length, depth], low=-1, high=1)
    value = draft.operand(query.dtype, [batch, shared, length, draft.choice(WIDTHS)])
    mask = draft.maybe(draft.fresh(query.dtype, [*draft.choice([[], [batch, 1], [1, heads]]), rows, length]))
    options = {
        "is_causal": draft.flag(),
        "scale": draft.maybe(0.25),
        "softcap": None if mask else draft.maybe(2.0),
    }
    draft.op("Attention", query, key, value, mask, **options)


@recipe(1)
def rotary_embedding(draft):
    x = draft.pick(
        "RotaryEmbedding", [4], lambda x: x.shape[3] in (2, 4, 8), [draft.size(), 2, draft.size(), 8]
    )
    batch, _, length, depth = x.shape
    tables = [weight(draft, x.dtype, 40, depth // 2) for _ in range(2)]
    positions = draft.fresh(np.dtype(np.int64), [batch, length], 0, 39)
    draft.op("RotaryEmbedding", x, *tables, positions, interleaved=draft.flag())


@recipe(1.5)
def recurrent(draft):
    operator, gates = draft.choice([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    shape = [draft.choice(draft.symbols[1:]), draft.choice([1, 2, draft.symbols[1]]), draft.between(1, 6)]
    x = draft.pick(
        [FLOAT32], [3], lambda x: is_filled(x) and least(x.shape[0]) and is_fixed(x.shape[2]), shape
    )
    direction = draft.choice(["forward", "reverse", "bidirectional"])
    ways, width = 1 + (direction == "bidirectional"), draft.between(1, 5)
    lengths = [draft.generator.integers(1, len(y) + 1, y.shape[1]).astype(INT32) for y in x.arrays]
    optional = {
        "B": weight(draft, FLOAT32, ways, 2 * gates * width),
        "sequence_lens": draft.source(lengths),
        "initial_h": weight(draft, FLOAT32, ways, x.shape[1], width),
        "initial_c": weight(draft, FLOAT32, ways, x.shape[1], width),
        "P": weight(draft, FLOAT32, ways, 3 * width),
        "linear_before_reset": 1,
    }
    weights = [weight(draft, FLOAT32, ways, gates * width, depth) for depth in (x.shape[2], width)]
    chosen = {name: draft.maybe(value) for name, value in optional.items()}
    outputs = draft.between(1, 3 if operator == "LSTM" else 2)
    draft.op(operator, x, *weights, outputs=outputs, direction=direction, hidden_size=width, **chosen)


@recipe(1)
def grid_sample(draft):
    x = image(draft, "GridSample", [4], [FLOAT32])
    grid = draft.fresh(FLOAT32, [x.shape[0], draft.size(), 3, 2], -1.25, 1.25)
    mode = ("bi" if draft.opset < 20 else "") + draft.choice(["linear", "cubic"])
    # ONNX Runtime's cubic mode folds the point, and then each tap again.
    border = draft.choice(["zeros", "border", "reflection"]) if "linear" in mode else "zeros"
    draft.op("GridSample", x, grid, mode=mode, padding_mode=border, align_corners=draft.flag())


@recipe(0.5)
def roi_align(draft):
    x = image(draft, "RoiAlign", [4], [FLOAT32])
    require(least(x.shape[0]) > 0)
    count = draft.size()
    corners = [draft.generator.uniform(0, 2, shape_at([count, 2], trial)) for trial in range(TRIALS)]
    boxes = draft.source([np.concatenate([y, y + 1.5], 1).astype(FLOAT32) for y in corners])
    rows = draft.fresh(np.dtype(np.int64), [count], 0, least(x.shape[0]) - 1)
    draft.op("RoiAlign", x, boxes, rows, output_height=2, output_width=3, sampling_ratio=draft.between(0, 2))


@recipe(1)
def fourier_transform(draft):
    x = draft.pick([FLOAT32], [2, 3], lambda x: is_filled(x) and least(x.shape[0]) > 0)
    y = draft.op("DFT", draft.op("Unsqueeze", x, axes=[-1]), axis=np.int64(1), onesided=draft.flag())
    if draft.flag():
        draft.op("DFT", y, axis=np.int64(1), inverse=draft.flag())


@recipe(0.5)
def loss(draft):
    operator = draft.choice(["SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"])
    x = draft.pick([FLOAT32], [2, 3], lambda x: is_filled(x) and least(x.shape[0]) > 0)
    labels = draft.fresh(np.dtype(np.int64), [x.shape[0], *x.shape[2:]], 0, least(x.shape[1]) - 1)
    weights = draft.maybe(draft.fresh(FLOAT32, [x.shape[1]], 0.5, 2))
    draft.op(operator, x, labels, weights, reduction=draft.choice(["none", "sum", "mean"]))


@recipe(0.5)
def dropout(draft):
    draft.op(
        "Dropout",
        draft.pick("Dropout"),
        ratio=np.float32(0.5),
        training_mode=draft.maybe(draft.constant(0, BOOL)),
    )


@recipe(1.5)
def microsoft_layer(draft):
    operator = draft.choice(
        ["Gelu", "FastGelu", "QuickGelu", "BiasGelu", "SkipLayerNormalization", "FusedMatMul"]
    )
    x = draft.pick([FLOAT32], [3], lambda x: is_fixed(x.shape[2]) and x.shape[2] > 0)
    vector = weight(draft, FLOAT32, x.shape[2])
    inputs, attributes = {
        "FastGelu": ([draft.maybe(vector)], {}),
        "BiasGelu": ([vector], {}),
        "SkipLayerNormalization": ([draft.operand(FLOAT32, x.shape), vector, vector], {"epsilon": 0.125}),
        "FusedMatMul": ([weight(draft, FLOAT32, 5, x.shape[2])], {"transB": 1, "alpha": 0.5}),
    }.get(operator, ([], {}))
    draft.op(operator, x, *inputs, domain="com.microsoft", **attributes)
