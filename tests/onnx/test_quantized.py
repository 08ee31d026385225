"""Quantised operators, standard and ONNX Runtime's, and packed codes."""

import ml_dtypes
import numpy as np
import pytest
import supple
from onnx.reference import ReferenceEvaluator

from tests.onnx.single_nodes import codes, compare_node, feeds_of, normal, one_node, scales

MS = "com.microsoft."
EXACT = {"rtol": 0, "atol": 0}
ONE_STEP = {"atol": 1}


def compare_with_reference(operator, calls, **options):
    def oracle(*inputs):
        return tuple(ReferenceEvaluator(one_node(operator, inputs, **options)).run(None, feeds_of(inputs)))

    compare_node(operator, calls, oracle=oracle, **EXACT, **options)


def quantized(seed, *shape, dtype=np.uint8):
    return [codes(seed, *shape, dtype=dtype), scales(seed), codes(seed, dtype=dtype)]


@pytest.mark.parametrize(
    "dtype", [np.uint8, np.int8, np.int16, ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2]
)
@pytest.mark.parametrize("granularity", ["tensor", "axis", "block"])
def test_quantize_and_dequantize(dtype, granularity):
    def parameters(rows, columns):
        shape = {"tensor": (), "axis": (columns,), "block": (rows, -(-columns // 4))}[granularity]
        return [scales(1, *shape), codes(2, *shape, dtype=dtype)]

    options = {"opset": 25, "axis": -1, "block_size": 4 if granularity == "block" else 0}
    sizes = [(3, 10), (1, 3), (5, 32)]
    compare_with_reference(
        "QuantizeLinear", [[normal(0, *s) * 0.3, *parameters(*s)] for s in sizes], **options
    )
    calls = [[codes(0, *s, dtype=dtype), *parameters(*s)] for s in sizes]
    compare_with_reference("DequantizeLinear", calls, **options)


def test_quantize_saturates_and_rounds_ties_to_even_before_the_zero_point():
    x = np.float32([0.5, 1.5, 2.5, 1e30, -1e30, np.inf])
    inputs = [x, np.float32(1), np.int8(1)]
    compare_node("QuantizeLinear", [inputs], oracle=lambda *_: np.int8([1, 3, 3, 127, -128, 127]))


def test_dynamic_quantization_has_the_bits_of_onnxruntime():
    arrays = [normal(seed, 2, seed, 37) * 10 ** (seed % 5 - 2) for seed in range(1, 20)]
    arrays += [np.abs(arrays[0]), -np.abs(arrays[1]), np.zeros((1, 2, 3), np.float32)]
    compare_node("DynamicQuantizeLinear", [[x] for x in arrays], outputs=3, **EXACT)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_integer_convolutions(dtype):
    options = {"pads": [1, 0, 1, 2], "strides": [2, 1], "group": 2}
    weight = codes(1, 6, 2, 3, 3, dtype=dtype) // 2
    images = [quantized(0, *shape, dtype=dtype) for shape in [(1, 4, 5, 6), (2, 4, 9, 3)]]
    zero = np.asarray(3, dtype)
    compare_node("ConvInteger", [[x, weight, z, zero] for x, _, z in images], (1, 3), **options)
    rest = [
        weight,
        scales(1, 6),
        np.zeros(6, dtype),
        np.float32(0.2),
        zero,
        np.arange(6, dtype=np.int32) * 99,
    ]
    compare_node("QLinearConv", [[*x, *rest] for x in images], range(3, 9), **ONE_STEP, **options)


def test_products_of_bytes():
    b, b_scale, b_zero = codes(1, 19, 7), scales(1, 7), codes(1, 7)
    lefts = [quantized(0, rows, 19) for rows in (1, 5)]
    output = [np.float32(0.2), np.uint8(120)]
    compare_node("QLinearMatMul", [[*a, b, b_scale, b_zero, *output] for a in lefts], range(3, 8), **ONE_STEP)
    calls = [[a, b, scale, b_scale, zero, b_zero, normal(2, 7)] for a, scale, zero in lefts]
    compare_node(MS + "MatMulIntegerToFloat", calls, (1, 3, 5))
    calls = [[normal(0, 2, rows, 19), b, b_scale, b_zero, normal(2, 7)] for rows in (1, 5)]
    compare_node(MS + "DynamicQuantizeMatMul", calls, (1, 2, 3))
    gemm = [[*a, b.T.copy(), b_scale, b_zero, np.arange(7, dtype=np.int32) * 99] for a in lefts]
    compare_node(MS + "QGemm", gemm, (3, 4, 5), transB=1, alpha=0.5)
    compare_node(MS + "QGemm", [[*call, *output] for call in gemm], (3, 4, 5), transB=1, **ONE_STEP)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zero", ["none", "packed", "float"])
@pytest.mark.parametrize("depth", [64, 40])
def test_matmul_nbits(bits, zero, depth):
    columns, blocks = 9, -(-depth // 16)
    zeros = {"packed": codes(3, columns, -(-blocks * bits // 8)), "float": normal(3, columns, blocks)}
    rest = [
        codes(1, columns, blocks, 2 * bits),
        scales(2, columns, blocks),
        zeros.get(zero),
        None,
        normal(4, 9),
    ]

    def oracle(a, packed, scale, zero_points, _, bias):
        def unpacked(x):
            return ((x[..., None] >> np.arange(0, 8, bits)) % 2**bits).reshape(columns, -1)

        offset = 2 ** (bits - 1) if zero == "none" else zero_points[..., None]
        offset = unpacked(zero_points)[:, :blocks, None] if zero == "packed" else offset
        weight = (unpacked(packed).reshape(columns, blocks, 16) - offset) * scale[..., None]
        return (a @ weight.reshape(columns, -1)[:, :depth].T + bias).astype(np.float32)

    compare_node(
        MS + "MatMulNBits",
        [[normal(0, 2, rows, depth), *rest] for rows in (1, 7)],
        constants=range(1, 6) if depth == 64 or zero == "none" else (),
        oracle=oracle if zero == "float" and bits != 4 else None,
        atol=1e-4,
        **{"K": depth, "N": columns, "bits": bits, "block_size": 16},
    )


def test_matmul_nbits_with_groups_and_in_float16():
    options = {"K": 32, "N": 5, "block_size": 16, "constants": range(1, 5)}
    weight, groups = codes(1, 5, 2, 8), np.arange(32, dtype=np.int32) % 2
    compare_node(MS + "MatMulNBits", [[normal(0, 3, 32), weight, scales(2, 10), None, groups]], **options)
    inputs = [normal(0, 3, 32, dtype=np.float16), weight, scales(2, 5, 2, dtype=np.float16)]
    compare_node(MS + "MatMulNBits", [inputs], atol=1e-2, **options)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_matmul_bnb4(quant_type):
    calls = [[normal(0, rows, 25), codes(1, 88), scales(2, 11)] for rows in (1, 6)]
    compare_node(MS + "MatMulBnb4", calls, (1, 2), K=25, N=7, block_size=16, quant_type=quant_type, atol=1e-6)


def test_quantized_embedding():
    tables = [codes(1, 30, 8), codes(2, 20, 8), codes(3, 2, 8), codes(4, 8), codes(5, 8)]
    parameters = [*map(scales, range(5)), *map(codes, range(5))]
    words = [codes(0, *shape).astype(np.int32) % 30 for shape in [(1, 1), (3, 7)]]
    calls = [[ids, ids % 2, *tables, ids % 2, *parameters] for ids in words]
    compare_node(MS + "QEmbedLayerNormalization", calls, [*range(2, 7), *range(8, 18)], outputs=2)


@pytest.mark.parametrize("with_zero", [False, True])
@pytest.mark.parametrize(
    ("dtype", "bits", "gather_axis", "quantize_axis"),
    [(np.uint8, 4, 0, 1), (np.uint8, 8, 0, 1), (ml_dtypes.int4, 4, 1, 1), (ml_dtypes.uint4, 4, 1, 0)],
)
def test_gather_block_quantized(dtype, bits, gather_axis, quantize_axis, with_zero):
    per_element = 8 // bits if dtype == np.uint8 else 1
    rows, columns = (20, 3) if quantize_axis == 1 else (2, 48)
    zero = codes(3, rows, -(-columns // per_element), dtype=dtype) if with_zero else None
    data = codes(1, 20, 48 // per_element, dtype=dtype)
    calls = [[data, np.int64(i), scales(2, rows, columns), zero] for i in ([[0, 19, -3]], [[17], [50]])]
    options = {"bits": bits, "block_size": 16, "gather_axis": gather_axis, "quantize_axis": quantize_axis}
    compare_node(MS + "GatherBlockQuantized", calls, (0, 2, 3), **options)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("operator", "options"),
    [
        ("QLinearSigmoid", {}),
        ("QLinearLeakyRelu", {"alpha": 0.3}),
        ("QLinearAveragePool", {"kernel_shape": [2, 2], "pads": [1, 0, 0, 1]}),
        ("QLinearAveragePool", {"kernel_shape": [2, 2], "channels_last": 1}),
        ("QLinearGlobalAveragePool", {}),
        ("QLinearGlobalAveragePool", {"channels_last": 1}),
    ],
)
def test_qlinear_unary(operator, options, dtype):
    output = [np.float32(0.02), np.asarray(7, dtype)]
    calls = [[*quantized(0, *shape, dtype=dtype), *output] for shape in [(1, 3, 4, 5), (2, 3, 7, 2)]]
    compare_node(MS + operator, calls, **ONE_STEP, **options)


@pytest.mark.parametrize("version", [11, 13])
def test_qlinear_softmax(version):
    calls = [[*quantized(0, rows, 3, 4), np.float32(1 / 256), np.uint8(0)] for rows in (1, 2)]
    compare_node(MS + "QLinearSoftmax", calls, range(1, 5), axis=1, extra={"opset": version}, **ONE_STEP)


def test_qlinear_operators_of_several_inputs():
    output = [np.float32(0.04), np.uint8(100)]
    pairs = [[*quantized(0, rows, 5), *quantized(1, 1, 5)] for rows in (1, 4)]
    for operator in ("QLinearAdd", "QLinearMul"):
        compare_node(MS + operator, [[*pair, *output] for pair in pairs], **ONE_STEP)
    compare_node(MS + "QLinearConcat", [[*output, *pair] for pair in pairs], axis=0, **ONE_STEP)
    compare_node(MS + "QLinearWhere", [[normal(0, 5) > 0, *pair, *output] for pair in pairs], **ONE_STEP)
    compare_node(MS + "QuantizeLinear", [[normal(0, 3, 5), scales(0, 3), codes(0, 3)]], axis=0)
    compare_node(MS + "DequantizeLinear", [quantized(0, 3, 5, dtype=np.int16)])


@pytest.mark.parametrize(
    ("radix", "grouping", "word"),
    [
        (8, {"bits": 3}, 2),
        (16, {"bits": 4}, 12),
        (3, {"radix": 3, "group_size": 5}, 2),
        (5, {"radix": 5, "group_size": 27}, 12),
    ],
)
def test_pack_and_unpack(radix, grouping, word):
    options = {"opset": 29, "axis": 0, **grouping}
    arrays = [codes(0, count, 2) % radix for count in (0, 1, 11, 64)]
    compare_with_reference("Pack", [[x] for x in arrays], output_type=word, **options)
    pack = ReferenceEvaluator(one_node("Pack", arrays[:1], output_type=word, **options))
    calls = [[pack.run(None, {"x0": x})[0], np.int64(len(x))] for x in arrays]
    compare_with_reference("Unpack", calls, **options)


GGUF = """q4_0 32 18, q4_1 32 20, q5_0 32 22, q5_1 32 24, q8_0 32 34, q8_1 32 36, q2_k 256 84, q3_k 256 110,
    q4_k 256 144, q5_k 256 176, q6_k 256 210, q8_k 256 292, iq4_nl 32 18, iq4_xs 256 136, tq1_0 256 54,
    tq2_0 256 66, mxfp4 32 17, nvfp4 64 36, q1_0 128 18, q2_0 64 18"""


@pytest.mark.parametrize(("name", "elements", "size"), [row.split() for row in GGUF.split(",")])
def test_gguf_formats(name, elements, size):
    options = {"opset": 29, "format": f"gguf:{name}", "shape": [100, 3 * int(elements)]}
    with np.errstate(all="ignore"):
        compare_with_reference("DequantizePacked", [[codes(0, 300 * int(size))]], **options)


@pytest.mark.parametrize(
    ("operator", "inputs", "options", "message"),
    [
        ("DequantizeLinear", [codes(0, 2, 8), scales(0, 2, 3)], {"block_size": 4}, "do not form 3 blocks"),
        ("DequantizeLinear", [codes(0, 2, 8), scales(0, 2, 2)], {"block_size": 2**62}, "size of a block"),
        ("DequantizeLinear", [codes(0, 2), scales(0), np.int8(0)], {}, "zero point is int8"),
        ("QuantizeLinear", [normal(0, 2), scales(0)], {"output_dtype": 1}, "cannot quantise to float32"),
        ("Pack", [codes(0, 2)], {"radix": 3, "group_size": 2**62}, "must fit in an int64"),
        ("DequantizePacked", [codes(0, 17)], {"format": "gguf:q4_0", "shape": [32]}, "18 bytes, not 17"),
        (MS + "MatMulNBits", [normal(0, 16), codes(0, 8), scales(0)], {"K": 2**62, "N": 1}, "K must be"),
    ],
)
def test_bad_nodes_are_refused(operator, inputs, options, message):
    with pytest.raises(supple.ModelError, match=message):
        supple.compile(one_node(operator, inputs, opset=29, **options))
