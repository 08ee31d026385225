"""Each family of operators, compiled once and run at several sizes."""

import itertools

import numpy as np
import pytest
import supple

from tests.onnx.support import INT64_MAX, INT64_MIN, build, compare, compare_at, floats, integers, noise

FILLED = [(1, 1), (1, 7), (5, 1), (3, 4), (18, 35)]
WITH_EMPTY = [*FILLED, (0, 3), (2, 0), (0, 0)]
MATRIX = "float[a, b] x"


def each_of(lines, inputs=MATRIX, **options):
    """One model with an output for each line, since compiling takes longer than running."""
    names = [f"y{position}" for position in range(len(lines))]
    body = "\n".join(f"{name} = {line}" for name, line in zip(names, lines, strict=True))
    return build(inputs, body, ", ".join(names), **options)


def test_activations():
    names = "Celu Elu Erf Gelu HardSigmoid HardSwish LeakyRelu Mish Relu Selu Shrink Sigmoid Sign Softplus"
    lines = [f"{name}(x)" for name in [*names.split(), "Softsign", "Tanh", "ThresholdedRelu"]]
    compare_at(each_of([*lines, 'Gelu<approximate="tanh">(x)', "PRelu(x, x)"]), WITH_EMPTY)


def test_either_side_may_be_the_one_that_broadcasts():
    model = each_of(["Sub(x, z)", "Less(x, z)", "Max(x, z, x)"], "float[a, b] x, float[c, d] z")
    sizes = [(3, 20, 3, 20), (1, 20, 3, 1), (3, 1, 1, 20), (1, 1, 1, 1), (0, 1, 1, 4), (1, 5, 0, 5)]
    compare_at(model, sizes, lambda x, z: (x - z, x < z, np.maximum(x, z)))


@pytest.mark.parametrize("axes", [(0,), (1,), (-1, 0)])
def test_reductions(axes):
    names = ["L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
    model = each_of([f"Reduce{name}<keepdims=0>(x, axes)" for name in names], axes=integers(*axes))
    compare_at(model, FILLED)


def test_reductions_of_nothing():
    model = each_of(
        [f"Reduce{name}(x, axes)" for name in ["Prod", "Max", "Min", "LogSumExp", "L2"]], axes=[1]
    )
    identities = [1, -np.inf, np.inf, -np.inf, 0]
    compare_at(
        model, [(2, 0), (0, 0)], lambda x: tuple(np.full((len(x), 1), i, np.float32) for i in identities)
    )


def test_positions_of_extremes_with_ties():
    lines = [
        f"{name}<axis={axis}, select_last_index={last}>(x)"
        for name, axis, last in itertools.product(["ArgMin", "ArgMax"], [0, 1], [0, 1])
    ]
    compare_at(each_of(lines, "int32[a, b] x"), FILLED)


def test_running_sums():
    lines = [
        f"CumSum<exclusive={exclusive}, reverse={reverse}>(x, {axis})"
        for exclusive, reverse, axis in itertools.product([0, 1], [0, 1], ["zero", "one"])
    ]
    compare_at(each_of(lines, zero=0, one=1), WITH_EMPTY)


def test_softmax():
    names = ["Softmax", "LogSoftmax", "Hardmax"]
    compare_at(each_of([f"{name}<axis={axis}>(x)" for name in names for axis in [0, 1]]), WITH_EMPTY)


def test_norms():
    lines = [
        "BatchNormalization(x, scale, bias, bias, variance)",
        "InstanceNormalization(x, scale, bias)",
        "GroupNormalization<num_groups=2>(x, scale, bias)",
        "LayerNormalization(x, row, row)",
        "RMSNormalization(x, row)",
        "LpNormalization<axis=2, p=1>(x)",
        "LRN<size=3, alpha=0.5>(x)",
        "MeanVarianceNormalization(x)",
    ]
    scale, bias = noise(2, 6)
    model = each_of(lines, "float[a, 6, b, 5] x", scale=scale, bias=bias, variance=bias**2 + 1, row=noise(5))
    compare_at(model, FILLED, atol=1e-4)


@pytest.mark.parametrize(
    "shapes", ["a,b b,c", "b b,c", "a,b b", "b b", "d,a,b b,c", "a,b d,b,c", "d,1,a,b 2,b,c", "d,a,b 1,b,c"]
)
def test_matmul(shapes):
    left, right = shapes.split()
    model = build(f"float[{left}] x, float[{right}] z", "y = MatMul(x, z)")
    sizes = [(1, 1, 1, 1), (7, 19, 21, 3), (0, 2, 3, 1), (2, 0, 3, 2), (2, 3, 0, 2), (2, 3, 4, 0)]
    compare_at(model, sizes, lambda x, z: x @ z)


def test_gemm():
    model = build(
        "float[b, a] x, float[c, b] z, float[d] bias",
        "y = Gemm<transA=1, transB=1, alpha=0.5, beta=2.0>(x, z, bias)",
    )
    sizes = [(1, 1, 1, 1), (7, 19, 21, 21), (7, 19, 21, 1), (2, 0, 3, 3), (0, 2, 3, 3)]
    compare_at(model, sizes, lambda x, z, bias: 0.5 * x.T @ z.T + 2 * bias)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...ij,...jk", "a,2,b,3 2,3,b"),
        ("bhqd,bhkd->bhqk", "a,2,b,4 a,2,3,4"),
        ("ij,jk,kl->li", "a,b b,3 3,2"),
        ("iji->j", "a,b,a"),
        ("i,j", "a b"),
        ("ij,kj->", "a,b 3,1"),
        ("Ba,aA", "a,b b,2"),
    ],
)
def test_einsum(equation, shapes):
    names = "xzw"[: len(shapes.split())]
    inputs = ", ".join(f"float[{shape}] {name}" for name, shape in zip(names, shapes.split(), strict=True))
    model = build(inputs, f'y = Einsum<equation="{equation}">({", ".join(names)})')
    compare_at(model, WITH_EMPTY, lambda **feeds: np.einsum(equation, *feeds.values()), atol=1e-4)


def test_attention_over_a_growing_cache():
    inputs = "float[a, 4, b, 8] q, float[a, 2, b, 8] k, float[a, 2, b, 8] v"
    model = build(
        f"{inputs}, float[a, 2, c, 8] old_k, float[a, 2, c, 8] old_v",
        'y, keys, values = Attention<is_causal=1>(q, k, v, "", old_k, old_v)',
        "y, keys, values",
    )
    compare_at(model, [(1, 5, 0), (2, 1, 5), (3, 4, 17)])


IMAGES = [(1, 7, 7), (2, 8, 13), (1, 21, 6)]


@pytest.mark.parametrize(
    ("attributes", "weight"),
    [
        ("pads=[1, 0, 2, 1], strides=[2, 1], dilations=[1, 2]", (5, 4, 3, 2)),
        ('auto_pad="SAME_UPPER", strides=[2, 3], group=2', (6, 2, 3, 4)),
        ('auto_pad="SAME_LOWER", strides=[2, 1], group=4', (8, 1, 2, 2)),
        ('auto_pad="VALID", strides=[3, 2]', (3, 4, 1, 1)),
    ],
)
def test_conv(attributes, weight):
    body = f"y = Conv<{attributes}>(x, weight, bias)"
    model = build("float[a, 4, b, c] x", body, weight=noise(*weight), bias=noise(weight[0]))
    compare_at(model, [*IMAGES, (1, 1, 2), (0, 5, 5)])


@pytest.mark.parametrize("space", ["b", "b, c, 4"])
def test_conv_in_one_and_three_dimensions_with_a_weight_that_is_an_input(space):
    window = ", ".join("d" for _ in space.split(","))
    model = build(f"float[a, 3, {space}] x, float[2, 3, {window}] weight", "y = Conv(x, weight)")
    compare_at(model, [(1, 1, 1, 1), (2, 9, 5, 3), (1, 4, 4, 2)], atol=1e-4)


@pytest.mark.parametrize(
    ("attributes", "weight"),
    [
        ("strides=[2, 2], pads=[1, 1, 1, 1]", (4, 6, 4, 4)),
        ("strides=[3, 2], dilations=[2, 1], output_padding=[2, 1], pads=[0, 1, 1, 0], group=2", (4, 3, 2, 3)),
        ('strides=[2, 1], auto_pad="SAME_LOWER"', (4, 6, 3, 2)),
    ],
)
def test_conv_transpose(attributes, weight):
    body = f"y = ConvTranspose<{attributes}>(x, weight, bias)"
    compare_at(build("float[a, 4, b, c] x", body, weight=noise(*weight), bias=noise(6)), [*IMAGES, (1, 1, 1)])


@pytest.mark.parametrize(
    "attributes",
    [
        "kernel_shape=[3, 2], strides=[2, 2]",
        "kernel_shape=[3, 3], strides=[2, 3], pads=[1, 2, 1, 0], ceil_mode=1",
        "kernel_shape=[2, 2], dilations=[2, 3], pads=[1, 0, 1, 1]",
        'kernel_shape=[3, 4], strides=[2, 1], auto_pad="SAME_LOWER"',
    ],
)
def test_pooling(attributes):
    body = f"""
        greatest, positions = MaxPool<{attributes}>(x)
        mean = AveragePool<{attributes}>(x)
        padded_mean = AveragePool<{attributes}, count_include_pad=1>(x)
        norm = LpPool<{attributes}, p=3>(x)
    """
    compare_at(build("float[a, 3, b, c] x", body, "greatest, positions, mean, padded_mean, norm"), IMAGES)


def test_global_pooling():
    lines = ["GlobalAveragePool(x)", "GlobalMaxPool(x)", "GlobalLpPool<p=3>(x)"]
    compare_at(each_of(lines, "float[a, 3, b, c] x", opset=17), [*IMAGES, (1, 1, 1)])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(mode):
    transformations = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    lines = [
        f'Resize<mode="{mode}", coordinate_transformation_mode="{transformation}">(x, "", {scales})'
        for transformation, scales in zip(
            transformations, ["exact", "inexact", "inexact", "exact"], strict=True
        )
    ]
    model = each_of(lines, "float[a, 2, b, c] x", exact=floats(1, 1, 2, 0.5), inexact=floats(1, 1, 0.7, 1.3))
    compare_at(model, [*IMAGES, (1, 2, 10)], atol=1e-4)


def test_movement():
    body = """
        flat = Flatten<axis=0>(x)
        tiled = Tile(x, repeats)
        turned = Transpose(x)
        joined = Concat<axis=1>(x, x)
        left, right = Split<axis=1, num_outputs=2>(joined)
        upper = Trilu(x, one)
        eye = EyeLike<k=-1>(x)
        wide = Expand(x, shape)
    """
    outputs = "flat, tiled, turned, joined, right, upper, eye, wide"
    model = build(MATRIX, body, outputs, repeats=[2, 3], one=1, shape=[2, 1, 1])

    def oracle(x):
        eye = np.eye(*x.shape, k=-1, dtype=np.float32)
        return (
            x.reshape(1, x.size),
            np.tile(x, (2, 3)),
            x.T,
            np.hstack([x, x]),
            x,
            np.triu(x, 1),
            eye,
            np.stack([x, x]),
        )

    compare_at(model, WITH_EMPTY, oracle)


def test_blocks():
    lines = [
        "SpaceToDepth<blocksize=2>(x)",
        "DepthToSpace<blocksize=2>(x)",
        'DepthToSpace<blocksize=2, mode="CRD">(x)',
    ]
    compare_at(each_of(lines, "float[a, b, c, d] x"), [(1, 4, 2, 2), (2, 8, 6, 4)])


def sliced(x, start, end, step):
    """Python's slice, except that ONNX clamps a start that lies before the axis to its first element."""
    return x[max(start, -len(x)) : end : step]


BOUNDS = [INT64_MIN, -9, -2, -1, 0, 1, 3, 9, INT64_MAX]


@pytest.mark.parametrize("step", [1, 2, -1, -3, INT64_MAX])
def test_slices_with_constant_bounds(step):
    pairs = [
        (0, -1),
        (1, INT64_MAX),
        (-2, 9),
        (3, 1),
        (-1, INT64_MIN),
        (INT64_MAX, 0),
        (INT64_MIN, 3),
        (-9, -9),
    ]
    name = {bound: f"bound{position}" for position, bound in enumerate(BOUNDS)}
    lines = [f'Slice(x, {name[start]}, {name[end]}, "", step)' for start, end in pairs]
    model = each_of(lines, "float[a] x", step=[step], **{name[bound]: [bound] for bound in BOUNDS})
    sizes = [(size,) for size in [0, 1, 2, 3, 8, 9, 10, 40]]
    compare_at(model, sizes, lambda x: tuple(sliced(x, start, end, step) for start, end in pairs))


def test_slices_with_bounds_that_are_data():
    model = build(
        "float[a] x, int64[1] start, int64[1] end, int64[1] step", 'y = Slice(x, start, end, "", step)'
    )
    feeds = [
        {"x": noise(size), "start": integers(start), "end": integers(end), "step": integers(step)}
        for size, start, end, step in itertools.product([0, 1, 5], BOUNDS, BOUNDS, [1, 2, -1, -2, INT64_MIN])
    ]
    compare(model, feeds, lambda x, start, end, step: sliced(x, start.item(), end.item(), step.item()))


def test_reshape_to_a_target_that_is_data():
    model = build("float[a, b] x, int64[3] shape", "y = Reshape(x, shape)")
    targets = [(2, 3, 4), (0, -1, 2), (-1, 0, 1), (1, 1, -1)]
    compare(model, [{"x": noise(4, 6), "shape": integers(*target)} for target in targets])


def test_shape_arithmetic_stays_symbolic_through_floats():
    body = """
        rows = Shape<end=1>(x)
        columns = Shape<start=1>(x)
        real = Cast<to=1>(columns)
        half = Div(real, two)
        whole = Cast<to=7>(half)
        shape = Concat<axis=0>(rows, open, whole)
        y = Reshape(x, shape)
    """
    model = build("float[a, 6] x", body, two=floats(2), open=[-1])
    assert supple.compile(model).outputs[0].shape == ("a", 2, 3)
    compare_at(model, [(0,), (1,), (5,)], lambda x: x.reshape(len(x), 2, 3))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pads_that_are_data(mode):
    def oracle(x, pads):
        kept = x[max(-pads[0], 0) : len(x) + min(pads[1], 0)]
        return np.pad(kept, np.maximum(pads, 0), mode)

    model = build("float[a] x, int64[2] pads", f'y = Pad<mode="{mode}">(x, pads)')
    cases = [(1, 2, 3), (2, 0, 0), (3, 7, 8), (5, -1, 2), (5, 3, -2), (20, 1, 17)]
    compare(model, [{"x": noise(size), "pads": integers(*pads)} for size, *pads in cases], oracle)


@pytest.mark.parametrize(("name", "dtype"), [("int32", np.int32), ("float", np.float32)])
def test_range_of_data(name, dtype):
    model = build(f"{name} start, {name} limit, {name} delta", "y = Range(start, limit, delta)")
    triples = [(0, 5, 1), (3, 3, 1), (5, 0, 2), (10, 3, -3), (-4, 41, 4), (0, 1, -2)]
    feeds = [dict(zip(["start", "limit", "delta"], map(dtype, triple), strict=True)) for triple in triples]
    compare(model, [{key: np.asarray(value) for key, value in feed.items()} for feed in feeds])


def test_gathers_and_scatters():
    body = """
        taken = Gather<axis=1>(x, indices)
        last = Gather<axis=1>(x, minus_one)
        elements = GatherElements<axis=1>(x, indices)
        summed = ScatterElements<axis=1, reduction="add">(x, indices, elements)
        rows = Unsqueeze(indices, axes)
        batched = GatherND<batch_dims=1>(x, rows)
        hot = OneHot(indices, depth, values)
    """
    outputs = "taken, last, elements, summed, batched, hot"
    constants = {"minus_one": -1, "axes": [2], "depth": 4, "values": floats(2, 3)}
    model = build("float[a, b] x, int64[a, c] indices", body, outputs, **constants)
    compare_at(model, [(1, 5, 1), (3, 5, 20), (17, 9, 2)])


@pytest.mark.parametrize(("opset", "line"), [
    (7, "Gemm(square, square, square)"),
    (7, 'Upsample<mode="linear", scales=[1.0, 1.0, 2.0, 1.5]>(x)'),
    (9, "Slice<starts=[1, -3], ends=[1000, -1], axes=[1, 3]>(x)"),
    (10, "Clip<min=-0.5>(x)"),
    (10, "Pad<pads=[0, 1, 0, 2, 0, 0, 1, -1], value=1.5>(x)"),
    (10, "Resize(x, scales)"),
    (11, "Softmax(x)"),
    (11, "LogSoftmax<axis=-2>(x)"),
    (12, "Hardmax<axis=2>(x)"),
    (12, "ReduceSum<axes=[-1, 1]>(x)"),
    (12, "Unsqueeze<axes=[-1, 0]>(x)"),
    (17, "ReduceMax<axes=[2], keepdims=0>(x)"),
])  # fmt: skip
def test_older_opsets(opset, line):
    model = build(
        "float[a, 4, b, c] x, float[b, b] square", f"y = {line}", opset=opset, scales=floats(1, 1, 2, 3)
    )
    compare_at(model, IMAGES)


def test_group_norm_scaled_whole_groups_before_opset_21():
    line = "y = GroupNormalization<num_groups=2>(x, scale, scale)"
    old = build("float[a, 4, b] x", line, opset=18, scale=floats(2, 3))
    new = build("float[a, 4, b] x", line, opset=21, scale=floats(2, 2, 3, 3))
    compare_at(old, FILLED, lambda x: supple.compile(new)(x))
