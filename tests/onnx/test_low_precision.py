"""Products on bytes, weights that stay narrow, and `precision=`."""

import json
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
import supple

from tests.onnx.support import assert_same, build, compare_at, noise, onnxruntime_session

ROWS = [0, 1, 5, 6, 7, 50]


def codes(*shape, dtype):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape).astype(dtype)


def scales(*shape):
    return np.abs(noise(*shape)) / 50 + np.float32(0.01)


def explain(model, folder, *flags):
    onnx.save(model, folder / "model.onnx")
    command = [
        Path(supple.__file__).parent / "bin" / "supple",
        "explain",
        folder / "model.onnx",
        "--json",
        *flags,
    ]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def runnable_targets():
    def runs(target):
        try:
            return bool(supple.compile(build("float x", "y = Neg(x)"), target=target))
        except supple.DeviceError:
            return False

    return ["host", *filter(runs, ["x86-64", "x86-64-v3", "x86-64-v3+avxvnni", "x86-64-v4", "aarch64"])]


def constant_bytes(model, tmp_path, *flags):
    return explain(model, tmp_path, *flags)["memory"]["constant_bytes"]


@pytest.mark.parametrize("target", runnable_targets())
@pytest.mark.parametrize(("least", "greatest"), [(-128, 127), (-64, 64), (-65, 64)])
def test_bytes_never_saturate(target, least, greatest):
    weight = np.full((40, 70), greatest, np.int8)
    weight[:, ::2] = least
    model = supple.compile(build("uint8[a, 40] x", "y = MatMulInteger(x, w)", w=weight), target=target)
    x = np.full((9, 40), 255, np.uint8)
    assert_same(model(x), x.astype(np.int32) @ weight.astype(np.int32))


@pytest.mark.parametrize(
    ("left", "right", "depth", "columns", "by_row"),
    [
        ("uint8", "int8", 64, 100, False),
        ("int8", "int8", 1030, 17, True),
        ("uint8", "uint8", 7, 1, True),
        ("int8", "uint8", 130, 64, False),
    ],
)
def test_integer_products_are_exact(left, right, depth, columns, by_row):
    weight, zeros = codes(depth, columns, dtype=right), codes(columns, dtype=right)
    inputs = f"{left}[a, {depth}] x, {left}[{'a' if by_row else 1}] z"
    model = supple.compile(build(inputs, "y = MatMulInteger(x, w, z, v)", w=weight, v=zeros))
    for rows in ROWS:
        x, zero = codes(rows, depth, dtype=left), codes(rows if by_row else 1, dtype=left)
        assert_same(model(x, zero), (x.astype(np.int32) - zero[:, None]) @ (weight.astype(np.int32) - zeros))


@pytest.mark.parametrize(
    ("channels", "groups", "attributes"),
    [
        (3, 1, "pads=[1,2,0,1], strides=[2,1]"),
        (32, 1, "pads=[1,1,1,1]"),
        (16, 2, "dilations=[2,1]"),
        (6, 6, "pads=[1,1,1,1]"),
    ],
)
def test_integer_convolutions_pad_with_the_zero_point(channels, groups, attributes):
    body = f"y = ConvInteger<group={groups}, {attributes}>(x, w, z, v)"
    weight = codes(24, channels // groups, 3, 3, dtype=np.uint8)
    model = build(f"uint8[a, {channels}, b, c] x, uint8 z", body, w=weight, v=np.uint8(101))
    compiled, session = supple.compile(model), onnxruntime_session(model)
    for batch, height, width in [(1, 5, 3), (2, 12, 9)]:
        feeds = {"x": codes(batch, channels, height, width, dtype=np.uint8), "z": np.array(77, np.uint8)}
        assert_same(compiled.run(feeds)["y"], session.run(None, feeds)[0])


def test_a_product_between_dequantisers_runs_on_bytes(tmp_path):
    body = "a = DequantizeLinear(x, s, z) b = DequantizeLinear<axis=0>(w, t) y = Gemm<transB=1>(a, b)"
    weight, by_column = codes(96, 128, dtype=np.int8), scales(96)
    model = build("int8[a, 128] x", body, s=np.float32(0.5), z=np.int8(-7), w=weight, t=by_column)
    x = codes(9, 128, dtype=np.int8)
    assert_same(supple.compile(model)(x), ((x + 7.0) * 0.5 @ weight.T * by_column).astype(np.float32))
    assert "dot_" in explain(model, tmp_path, "--stage", "kernel")["text"]


@pytest.mark.parametrize("target", runnable_targets()[:2])
@pytest.mark.parametrize(
    ("dtype", "depth", "block"),
    [
        (ml_dtypes.uint4, 256, 32),
        (ml_dtypes.int4, 1100, 64),
        (ml_dtypes.int4, 333, 333),
        (ml_dtypes.uint2, 512, 512),
        (np.int8, 256, 128),
    ],
)
def test_quantised_weights_widen_in_the_product(dtype, depth, block, target, tmp_path):
    columns, blocks = 120, -(-depth // block)
    weight, zero, scale = (
        codes(depth, columns, dtype=dtype),
        codes(blocks, columns, dtype=dtype),
        scales(blocks, columns),
    )
    body = f"b = DequantizeLinear<axis=0, block_size={block}>(w, s, z) y = MatMul(x, b)"
    model = build(f"float[a, {depth}] x", body, opset=25, w=weight, s=scale, z=zero)
    compiled = supple.compile(model, target=target)
    wide = (weight.astype(float) - np.repeat(zero.astype(float), block, 0)[:depth]) * np.repeat(
        scale, block, 0
    )[:depth]
    for rows in ROWS:
        x = noise(rows, depth)
        assert_same(compiled(x), (x @ wide).astype(np.float32), atol=1e-3)
    assert constant_bytes(model, tmp_path) < 1.5 * weight.size * ml_dtypes.iinfo(dtype).bits / 8


@pytest.mark.parametrize(("name", "dtype"), [("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16)])
def test_16_bit_weights_stay_small(name, dtype, tmp_path):
    weight = noise(128, 192)
    # The weight has two users.
    body = "p = MatMul(x, w) n = Neg(x) q = MatMul(n, w) y = Sub(p, q)"
    own = build(f"{name}[a, 128] x", body, w=weight.astype(dtype))
    asked = build("float[a, 128] x", body, w=weight)
    assert (
        constant_bytes(own, tmp_path)
        == constant_bytes(asked, tmp_path, "--precision", name)
        == 2 * weight.size
    )
    narrow, lowered = supple.compile(own), supple.compile(asked, precision=name)
    for rows in ROWS:
        x = noise(rows, 128).astype(dtype)
        expected = 2 * x.astype(np.float32) @ weight.astype(dtype).astype(np.float32)
        assert_same(narrow(x), expected.astype(dtype), rtol=1e-2, atol=1e-3)
        assert_same(lowered(x.astype(np.float32)), expected, atol=1e-4)


@pytest.mark.parametrize("scale", [1e5, 1e-8])
def test_a_weight_that_float16_cannot_hold_stays_wide(scale):
    weight = noise(128, 64) * np.float32(scale)
    model, x = build("float[a, 128] x", "y = MatMul(x, w)", w=weight), noise(3, 128)
    assert_same(supple.compile(model, precision="float16")(x), supple.compile(model)(x), 0, 0)


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def test_int8_quantises_each_row_and_column_on_its_own(tmp_path):
    weight = noise(256, 128) * np.logspace(-3, 3, 128, dtype=np.float32)
    model = build("float[a, b, 256] x", "y = MatMul(x, w)", w=weight)
    compiled = supple.compile(model, precision="int8")
    x = noise(2, 7, 256) * np.logspace(-6, 6, 7, dtype=np.float32)[:, None]
    size = np.logspace(-6, 6, 7)[:, None] * np.logspace(-3, 3, 128)
    # The host may keep its weights to 7 bits, and the baseline never does.
    for each, most in [
        (compiled, 0.02),
        (supple.compile(model, precision="int8", target=runnable_targets()[1]), 0.015),
    ]:
        assert 1e-4 < relative_error(each(x) / size, x @ weight / size) < most
    assert constant_bytes(model, tmp_path, "--precision", "int8") < 1.1 * weight.size
    assert compiled(x[:0]).shape == (0, 7, 128)

    x[0, 0], x[0, 1, 3], x[0, 2, 5] = 0, np.nan, np.inf
    y = compiled(x)
    assert (y[0, 0] == 0).all()
    assert not np.isfinite(y[0, 1:3]).any()
    assert np.isfinite(y[0, 3:]).all()


def test_int8_keeps_the_sign_of_both_ends_of_a_range():
    model = build("float[a, 64] x", "y = MatMul(x, w)", w=np.eye(64, dtype=np.float32))
    ends = np.float32([*np.arange(1, 1001) / 10, 3e38])[:, None]
    x = np.pad(ends * np.float32([-1, 1]), [(0, 0), (0, 62)]) * np.float32(0.5)
    assert_same(supple.compile(model, precision="int8")(x), x, 0.01, 0)


@pytest.mark.parametrize(("dtype", "zero"), [("uint8", -5), ("int8", 128), ("uint8", 128)])
def test_padding_with_a_zero_point_that_no_code_holds(dtype, zero):
    body = "f = Cast<to=1>(x) c = Sub(f, z) k = DequantizeLinear(q, s) y = Conv<pads=[1,1,1,1]>(c, k)"
    constants = {"z": np.float32(zero), "q": noise(8, 16, 3, 3, dtype="i1"), "s": np.float32(0.125)}
    compare_at(build(f"{dtype}[a, 16, 5, 5] x", body, **constants), [(1,)])


def test_a_large_convolution_keeps_its_weight_narrow(tmp_path):
    weight = noise(192, 128, 3, 3)
    model = build("float[a, 128, b, c] x", "y = Conv(x, w)", w=weight)
    assert constant_bytes(model, tmp_path, "--precision", "float16") == 2 * weight.size


def test_int8_quantises_each_image_on_its_own():
    model = build("float[a, 32, b, c] x", "y = Conv<pads=[1,1,1,1]>(x, w)", w=noise(48, 32, 3, 3))
    x = noise(2, 32, 9, 11) + np.float32(1)
    x[1] *= 1000
    actual, expected = supple.compile(model, precision="int8")(x), supple.compile(model)(x)
    for image in range(2):
        assert 1e-4 < relative_error(actual[image], expected[image]) < 0.02


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        ("aarch64+dotprod", "sdot"),
        ("x86-64-v3+avxvnni", "vpdpbusd"),
        ("x86-64-v4+avx512vnni", "vpdpbusd"),
        ("x86-64-v3", "vpmaddwd"),
    ],
)
def test_bytes_use_the_targets_instruction(target, instruction, tmp_path):
    model = build("uint8[4, 64] x", "y = MatMulInteger(x, w)", w=codes(64, 64, dtype=np.int8))
    assert instruction in explain(model, tmp_path, "--target", target, "--stage", "assembly")["text"]
