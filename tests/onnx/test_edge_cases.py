"""Small inputs on which compilers and runtimes have been wrong. Every dimension is dynamic."""

import numpy as np
import pytest
import supple

from tests.onnx.support import INT64_MAX, assert_same, build, floats, integers, noise

NAN = np.nan
INFINITY = np.inf


def declare(name, array):
    dtype = {"float32": "float", "float64": "double"}.get(array.dtype.name, array.dtype.name)
    return f"{dtype}[{', '.join('?' * array.ndim)}] {name}"


def apply(line, x, z=None, opset=23, **constants):
    """Runs `y = line` on `x` and perhaps `z`."""
    arrays = {name: array for name, array in [("x", x), ("z", z)] if array is not None}
    inputs = ", ".join(declare(name, array) for name, array in arrays.items())
    return supple.compile(build(inputs, f"y = {line}", opset=opset, **constants))(*arrays.values())


def test_a_dimension_that_is_one_only_at_run_time():
    assert_same(apply("Add(x, z)", floats(10), floats(1, 2, 3)), floats(11, 12, 13))
    assert_same(apply("Add(x, z)", floats(10), floats()), floats())


def test_empty_tensors():
    empty = np.zeros((2, 0), np.float32)
    assert_same(apply("ReduceSum(x, axes)", empty, axes=[1]), np.zeros((2, 1), np.float32))
    assert_same(apply("MatMul(x, z)", empty, np.zeros((0, 3), np.float32)), np.zeros((2, 3), np.float32))


def test_sentinel_bounds():
    assert_same(apply("Slice(x, start, end)", np.arange(5), start=[1], end=[INT64_MAX]), integers(1, 2, 3, 4))


@pytest.mark.parametrize("indices", [[-1, -3], [-2, -1], [-1, 0]])
def test_negative_indices(indices):
    x = floats(10, 20, 30)
    assert_same(apply("Gather(x, z)", x, integers(*indices)), x[indices])
    assert_same(apply("Gather(x, indices)", x, indices=indices), x[indices])


@pytest.mark.parametrize(
    ("line", "expected"), [("Div", [-2, -2]), ("Mod", [3, -3]), ("Mod<fmod=1>", [-1, 1])]
)
def test_integer_signs(line, expected):
    assert_same(apply(f"{line}(x, z)", integers(-9, 9), integers(4, -4)), integers(*expected))


def test_integer_powers_are_exact():
    bases, exponents = integers(3, -2, -1, -1, 1, 2, 0, 0), integers(39, 63, 1000, -3, -5, -1, 0, 64)
    assert_same(apply("Pow(x, z)", bases, exponents), integers(3**39, -(2**63), 1, -1, 1, 0, 1, 0))


def test_the_mean_of_integers_whose_sum_overflows():
    assert_same(apply("ReduceMean(x)", np.full(4, 2**30, np.int32)), np.array([2**30], np.int32))


def test_cancellation():
    assert_same(
        apply("LayerNormalization(x, scale)", floats(30000, 30002), scale=floats(1, 1)), floats(-1, 1)
    )


@pytest.mark.parametrize(
    "line",
    ["Min(x, one)", "Min(one, x)", "Max(x, one)", "Clip(x, one, one)"]
    + [f"{name}(x)" for name in ["Relu", "LeakyRelu", "Elu", "HardSigmoid", "Sign", "Softplus", "Shrink"]],
)
def test_nan_is_kept(line):
    assert np.isnan(apply(line, floats(2, NAN, -2), one=np.float32(1))).tolist() == [False, True, False]


@pytest.mark.parametrize("line", ["ReduceMax(x)", "ReduceMin(x)", "MaxPool<kernel_shape=[3]>(x)"])
def test_nan_wins_a_reduction(line):
    assert np.isnan(apply(line, floats(2, NAN, -2).reshape(1, 1, 3))).all()


def test_large_inputs_do_not_overflow():
    assert_same(apply("Softplus(x)", floats(200, -200)), floats(200, 0))
    assert_same(apply("Sigmoid(x)", floats(200, -200)), floats(1, 0))
    rows = np.stack([floats(1000, 1000), floats(-INFINITY, -INFINITY), floats(INFINITY, 0)])
    sums = apply("ReduceLogSumExp<keepdims=0>(x, axes)", rows, axes=[1])
    assert_same(sums, floats(1000 + np.log(2), -INFINITY, INFINITY))


def test_windows_at_the_edge():
    line = "AveragePool<kernel_shape=[2], strides=[2], ceil_mode=1, count_include_pad=1>(x)"
    assert_same(apply(line, floats(2, 4, 6).reshape(1, 1, 3)).ravel(), floats(3, 6))


@pytest.mark.parametrize(("padding", "expected"), [("SAME_UPPER", [6, 7]), ("SAME_LOWER", [3, 9])])
def test_padding_from_a_dynamic_size(padding, expected):
    line = f'Conv<strides=[2], auto_pad="{padding}">(x, weight)'
    result = apply(line, floats(1, 2, 3, 4).reshape(1, 1, 4), weight=np.ones((1, 1, 3), np.float32))
    assert_same(result.ravel(), floats(*expected))


def test_ties():
    assert_same(apply("Round(x)", floats(0.5, 1.5, 2.5)), floats(0, 2, 2))


def test_a_value_on_a_rounding_edge():
    body = """
        ratio = Div(n, eight)
        logarithm = Log(ratio)
        fraction = Div(logarithm, base)
        bucket = Mul(fraction, eight)
        y = Cast<to=7>(bucket)
    """
    constants = {"eight": np.float32(8), "base": np.float32(np.log(16))}
    n = floats(16, 32, 64)
    assert_same(supple.compile(build("float[a] n", body, **constants))(n), integers(2, 4, 6))
    assert_same(supple.compile(build("", body, n=n, **constants))(), integers(2, 4, 6))


def test_no_16_bit_saturation():
    result = apply("MatMulInteger(x, z)", np.full((1, 2), 255, np.uint8), np.full((2, 1), 127, np.int8))
    assert_same(result, np.array([[64770]], np.int32))


def test_long_sums():
    assert_same(apply("ReduceMean(x)", np.full(2**26, 0.1, np.float32)), floats(0.1), rtol=1e-5, atol=0)


def test_half_floats_accumulate_in_float32():
    assert_same(apply("ReduceMean(x)", np.full(4096, 100, np.float16)), np.array([100], np.float16))


@pytest.mark.slow
def test_a_sum_of_more_than_2_to_the_32_bytes():
    x = np.zeros(2**32 + 1, np.uint8)
    x[-1] = 1
    model = supple.compile(build("uint8[a] x", "wide = Cast<to=7>(x) y = ReduceSum(wide)"))
    assert_same(model(x), integers(1))


@pytest.mark.slow
def test_a_result_of_more_than_2_to_the_32_bytes():
    x = np.zeros((2**16 + 1, 2**16), np.uint8)
    x[-1, -1] = 1
    result = apply("Add(x, one)", x, one=np.uint8(1))
    assert (result[0, 0], result[-1, -2], result[-1, -1], result.min()) == (1, 1, 2, 1)


def test_an_index_past_32_bits():
    body = "all = Range(zero, x, one) y = Slice(all, last, end)"
    model = supple.compile(build("int64 x", body, zero=0, one=1, last=[-1], end=[INT64_MAX]))
    assert_same(model(np.int64(2**33)), integers(2**33 - 1))


@pytest.mark.parametrize("line", ["Mul(x, one)", "Identity(x)", "Identity(weight)", "Expand(one, shape)"])
def test_outputs_are_their_own(line):
    # Large enough that the runtime reuses the memory of results.
    x = np.ones(2**14, np.float32)
    model = supple.compile(build("float[a] x", f"y = {line}", one=np.float32(1), weight=x, shape=x.shape))
    earlier = model(x)
    model(x)[:] = 0
    for array in [x, earlier, model(x)]:
        assert (array == 1).all()


def test_scalars_are_not_baked_in():
    model = supple.compile(build("float[a] x, float top", 'y = Clip(x, "", top)'))
    for top in floats(1, 2, 3):
        assert_same(model(floats(0, 9), top), floats(0, top))


def test_an_input_that_changes_in_place_is_read_again():
    model = supple.compile(build("float[a, 2] x, float[2, 2] weight", "y = MatMul(x, weight)"))
    x, weight = np.ones((1, 2), np.float32), np.eye(2, dtype=np.float32)
    model(x, weight)
    weight *= 2
    assert_same(model(x, weight), 2 * x)


def test_a_scatter_leaves_its_source_as_it_was():
    body = "copy = Neg(x) y = ScatterElements(copy, first, nine)"
    x = floats(1, 2)
    results = supple.compile(build("float[a] x", body, "copy, y", first=[0], nine=floats(9)))(x)
    assert [array.tolist() for array in (x, *results)] == [[1, 2], [-1, -2], [9, -2]]


@pytest.mark.parametrize(
    ("body", "x", "expected"),
    [
        ("y = Mul(x, zero)", floats(NAN, INFINITY, -1), floats(NAN, NAN, 0)),
        ("y = Sub(x, x)", floats(NAN, INFINITY, 1), floats(NAN, NAN, 0)),
        ("y = Div(x, x)", floats(0, INFINITY, 2), floats(NAN, NAN, 1)),
        ("t = Add(x, zero) y = Reciprocal(t)", floats(-0.0), floats(INFINITY)),
        ("t = Sub(zero, x) y = Reciprocal(t)", floats(0), floats(INFINITY)),
        ("t = Add(x, huge) y = Sub(t, huge)", floats(1), floats(0)),
        ("t = Mul(x, huge) y = Div(t, huge)", floats(1e30), floats(INFINITY)),
        ("t = Log(x) y = Exp(t)", floats(-1), floats(NAN)),
        ("t = Exp(x) y = Log(t)", floats(200), floats(INFINITY)),
        ("t = Sqrt(x) y = Mul(t, t)", floats(-4), floats(NAN)),
        ("t = Pow(x, two) y = Sqrt(t)", floats(-3), floats(3)),
        ("y = Pow(x, zero)", floats(NAN), floats(1)),
        ("y = Equal(x, x)", floats(NAN, 1), np.array([False, True])),
        ("t = Less(x, two) y = Not(t)", floats(NAN), np.array([True])),
        ("t = Cast<to=6>(x) y = Cast<to=1>(t)", floats(1.5, -1.5), floats(1, -1)),
        ("t = Cast<to=10>(x) y = Cast<to=1>(t)", floats(2049, 1e5), floats(2048, INFINITY)),
        ("t = Cast<to=9>(x) y = Cast<to=7>(t)", integers(5, 0), integers(1, 0)),
        ("t = Cast<to=1>(x) y = Cast<to=7>(t)", integers(2**24 + 1), integers(2**24)),
        ("t = Div(x, two) y = Mul(t, two)", integers(3, -3), integers(2, -2)),
        ("t = Mul(x, two) y = Div(t, two)", np.array([200], np.uint8), np.array([72], np.uint8)),
        ("t = Add(x, two) y = Less(x, t)", np.array([127], np.int8), np.array([False])),
        ("t = Neg(x) y = Abs(t)", np.array([-128], np.int8), np.array([-128], np.int8)),
    ],
)
def test_a_rewrite_that_is_sound_only_for_some_values(body, x, expected):
    constants = {"zero": x.dtype.type(0), "two": x.dtype.type(2), "huge": np.float32(1e20)}
    assert_same(supple.compile(build(declare("x", x), body, **constants))(x), expected)
    assert_same(supple.compile(build("", body, x=x, **constants))(), expected)


CUBE = np.zeros((1, 2, 2), np.float32)
GROUPS = floats(0, 2, 0, 2).reshape(1, 4, 1)


@pytest.mark.parametrize(
    ("opset", "line", "x", "expected"),
    [
        (12, "Softmax<axis=1>(x)", CUBE, [0.25] * 4),
        (13, "Softmax<axis=1>(x)", CUBE, [0.5] * 4),
        (12, "LogSoftmax(x)", CUBE, [-np.log(4)] * 4),
        (13, "LogSoftmax(x)", CUBE, [-np.log(2)] * 4),
        (12, "Hardmax(x)", CUBE, [1, 0, 0, 0]),
        (13, "Hardmax(x)", CUBE, [1, 0, 1, 0]),
        (10, "Clip<min=2.0>(x)", floats(1), [2]),
        (10, 'Resize<mode="linear">(x, twice)', floats(0, 4), [0, 2, 4, 4]),
        (13, 'Resize<mode="linear">(x, "", twice)', floats(0, 4), [0, 1, 3, 4]),
        (10, "Pad<pads=[1, 0], value=7.0>(x)", floats(1), [7, 1]),
        (11, "Pad(x, pads)", floats(1), [0, 1]),
        (12, "ReduceSum<axes=[1]>(x)", CUBE + 1, [2, 2]),
        (13, "ReduceSum<noop_with_empty_axes=1>(x)", CUBE + 1, [1] * 4),
        (18, "GroupNormalization<num_groups=2>(x, pair, pair)", GROUPS, [0, 2, 0, 4]),
        (21, "GroupNormalization<num_groups=2>(x, four, four)", GROUPS, [0, 4, 0, 8]),
    ],
)
def test_an_operator_whose_meaning_changed(opset, line, x, expected):
    constants = {"twice": floats(2), "pads": [1, 0], "pair": floats(1, 2), "four": floats(1, 2, 3, 4)}
    assert_same(apply(line, x, opset=opset, **constants).ravel(), floats(*expected), atol=1e-4)


@pytest.mark.parametrize("operator", ["Div", "Mod", "Mod<fmod=1>"])
@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint8, np.uint64])
def test_integer_division_never_traps(operator, dtype):
    least, zero = np.full(20, np.iinfo(dtype).min, dtype), np.zeros(20, dtype)
    with pytest.raises(supple.InputError, match="division by zero"):
        apply(f"{operator}(x, z)", least, zero)
    with pytest.raises(supple.Error, match="division by zero"):
        supple.compile(build("", f"y = {operator}(x, z)", x=least, z=zero))()
    assert_same(apply(f"{operator}(x, z)", least, ~zero), least if operator == "Div" else zero)


def test_division_by_a_size_that_is_zero():
    model = supple.compile(build("float[a] x", "size = Shape(x) y = Div(six, size)", six=[6]))
    assert_same(model(floats(1, 2)), integers(3))
    with pytest.raises(supple.InputError, match="division by zero"):
        model(floats())


def test_masked_rows():
    assert np.isnan(apply("Softmax(x)", floats(-INFINITY, -INFINITY))).all()
    result = apply(
        "Attention(x, x, x, z)", np.ones((1, 1, 2, 1), np.float32), np.array([[1, 0], [0, 0]], bool)
    )
    assert_same(result.ravel(), floats(1, 0))


@pytest.mark.parametrize(
    ("line", "x", "z", "cause"),
    [
        ("Add(x, z)", floats(1, 2), floats(1, 2, 3), r"\[2\] and \[3\] do not broadcast"),
        ("Div(x, z)", integers(1), integers(0), "division by zero"),
        ("Gather(x, z)", floats(1, 2), integers(2), "index 2 is out of range"),
        ("Gather(x, z)", floats(), integers(0), "index 0 is out of range"),
        ("Gather(x, two)", floats(1, 2), None, "index 2 is out of range"),
        ("ScatterElements(x, z, x)", floats(1, 2), integers(0, -3), "index -3 is out of range"),
        ("GatherElements(x, z)", np.ones((2, 2)), np.zeros((1, 3), np.int64), "reach outside"),
        ("Reshape(x, pairs)", floats(1, 2, 3), None, "cannot reshape"),
        ("Squeeze(x, zero)", floats(1, 2), None, "cannot squeeze"),
        ("ArgMax(x)", floats(), None, "empty axis"),
        ('Pad<mode="edge">(x, pairs)', floats(1), None, "empty axis"),
        ("MaxPool<kernel_shape=[3]>(x)", np.ones((1, 1, 2), np.float32), None, "does not fit"),
        ("MaxPool<kernel_shape=[3]>(x)", np.ones((1, 1, 0), np.float32), None, "does not fit"),
    ],
)
def test_bad_sizes_and_indices_name_the_node(line, x, z, cause):
    with pytest.raises(supple.InputError, match=f'node "y" .*{cause}'):
        apply(line, x, z, two=2, zero=[0], pairs=[-1, 2])


@pytest.mark.parametrize(
    ("line", "sizes"),
    [
        ("Reshape(x, sizes)", (-1, -1)),
        ("Reshape(x, sizes)", (-2, -3)),
        ("Reshape(x, sizes)", (4, -1)),
        ("Reshape(x, sizes)", (2**32 + 2, 3 * 2**32 + 3)),
        ("Reshape(x, sizes)", (2**63 - 1, 2**63 - 6)),
        ("Expand(x, sizes)", (-2, 3)),
        ("Expand(x, sizes)", (3, 3)),
        ("Tile(x, sizes)", (-1, -1)),
        ("Tile(x, sizes)", (2**32, 2**32)),
        ("ConstantOfShape(sizes)", (2**32, 2**32)),
        ("Slice(x, sizes, sizes, axes, sizes)", (0, 1)),
    ],
)
def test_bad_sizes_that_are_data(line, sizes):
    model = supple.compile(build("float[a, b] x, int64[2] sizes", f"y = {line}", axes=[0, 1]))
    with pytest.raises(supple.Error):
        model(np.ones((2, 3), np.float32), integers(*sizes))


@pytest.mark.parametrize("attributes", ['mode="linear"', 'mode="cubic"', 'mode="linear", antialias=1'])
def test_resizing_keeps_a_nan_in_its_own_image(attributes):
    model = supple.compile(
        build("float[a, 1, 3, 3] x, int64[4] sizes", f"y = Resize<{attributes}>(x, , , sizes)")
    )
    x = noise(2, 1, 3, 3)
    expected = model(x[:1], integers(1, 1, 6, 6))
    x[1] = np.nan
    assert_same(model(x, integers(2, 1, 6, 6))[:1], expected)


def test_nearest_resizing_rounded_up_to_shrink_in_opset_10():
    model = supple.compile(build("float[a] x, float[1] scale", "y = Resize(x, scale)", opset=10))
    assert_same(model(floats(1, 2, 3, 4), floats(0.6)), floats(1, 3))
    assert_same(model(floats(1, 2), floats(2)), floats(1, 1, 2, 2))


def test_an_empty_input_is_one_left_out():
    body = "c = Clip(x, none, top) y, z = Split(c, nothing)"
    model = build("float[a] x", body, "y, z", 13, none=floats(), top=np.float32(2), nothing=integers())
    assert [part.tolist() for part in supple.compile(model)(floats(-1, 5))] == [[-1], [2]]
