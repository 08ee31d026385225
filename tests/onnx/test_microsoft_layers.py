"""The fused norms, activations and products of com.microsoft, against ONNX Runtime or their formulas."""

import math

import numpy as np
import pytest
import supple

from tests.onnx.single_nodes import codes, compare_node, normal, one_node

MS = "com.microsoft."
SIZES = [(1, 1), (2, 5), (3, 19)]


@pytest.mark.parametrize(("dtype", "atol"), [(np.float32, 1e-5), (np.float16, 1e-2)])
@pytest.mark.parametrize(
    ("operator", "vectors"),
    [("SkipLayerNormalization", n) for n in (1, 3)]
    + [("SkipSimplifiedLayerNormalization", n) for n in (1, 2)],
)
def test_skip_norms(operator, vectors, dtype, atol):
    rest = [normal(seed, 24, dtype=dtype) for seed in range(vectors)]
    calls = [[normal(0, b, n, 24, dtype=dtype), normal(1, 1, n, 24, dtype=dtype), *rest] for b, n in SIZES]
    compare_node(MS + operator, calls, range(2, 5), outputs=4, epsilon=1e-3, atol=atol)


@pytest.mark.parametrize(
    ("operator", "outputs"), [("SimplifiedLayerNormalization", 2), ("LayerNormalization", 3)]
)
def test_norms_in_the_standard_domain_of_old_opsets(operator, outputs):
    compare_node(
        operator, [[normal(0, b, n, 24), normal(1, 24)] for b, n in SIZES], opset=12, outputs=outputs
    )


@pytest.mark.parametrize("with_options", [False, True])
def test_embed_layer_norm(with_options):
    def inputs(batch, length):
        words, segments, positions = (codes(0, batch, length).astype(np.int32) % n for n in (30, 2, 20))
        mask = np.int32(np.arange(length) < length - np.arange(batch)[:, None])
        tables = [normal(1, 30, 8), normal(2, 20, 8), normal(3, 2, 8), normal(4, 8), normal(5, 8)]
        if with_options:
            return [words, segments, *tables, mask, positions]
        return [words, None, *tables[:2], None, *tables[3:]]

    compare_node(MS + "EmbedLayerNormalization", [inputs(*size) for size in SIZES], range(2, 7), outputs=3)


@pytest.mark.parametrize(
    ("operator", "biased"),
    [("Gelu", False), ("FastGelu", False), ("FastGelu", True), ("BiasGelu", True), ("QuickGelu", False)],
)
def test_gelus(operator, biased):
    compare_node(MS + operator, [[normal(0, b, n, 24) * 3] + [normal(1, 24)] * biased for b, n in SIZES])


def test_biased_layers_of_diffusion_models():
    def split_gelu(x, bias):
        left, right = np.split(x + bias, 2, -1)
        return left * right * np.float32(1 + np.vectorize(math.erf)(right / math.sqrt(2))) / 2

    calls = [[normal(0, b, n, 24), normal(1, 24)] for b, n in SIZES]
    compare_node(MS + "BiasSplitGelu", calls, oracle=split_gelu)
    compare_node(MS + "BiasAdd", [[x, bias, x * x] for x, bias in calls], oracle=lambda *terms: sum(terms))


@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize("skips", [False, True])
def test_group_norms(channels_last, skips):
    axis = -1 if channels_last else 1

    def oracle(x, scale, shift, skip=None, bias=None):
        total = np.moveaxis(x, axis, -1) + (skip[:, None, None] + bias if skips else 0)
        groups = total.reshape(len(x), -1, 2, 3)
        centred = groups - groups.mean((1, 3), keepdims=True)
        y = (centred / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)).reshape(total.shape) * scale + shift
        return tuple(np.moveaxis(result, -1, axis) for result in [y / (1 + np.exp(-y)), total][: 1 + skips])

    calls = [
        [np.moveaxis(normal(0, b, n, 3, 6), -1, axis), normal(1, 6), normal(2, 6)]
        + [normal(3, b, 6), normal(4, 6)] * skips
        for b, n in SIZES
    ]
    options = {"groups": 2, "activation": 1, "channels_last": channels_last, "outputs": 1 + skips}
    compare_node(MS + ("SkipGroupNorm" if skips else "GroupNorm"), calls, oracle=oracle, **options)


@pytest.mark.parametrize(
    ("left", "right", "options"),
    [
        ((2, "n", 4), (4, 5), {"alpha": 0.5}),
        ((2, 4, "n"), (2, 5, 4), {"transA": 1, "transB": 1}),
        (("n", 2, 3, 4), (5, 2, 3, 4), {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
    ],
)
def test_fused_matmul(left, right, options):
    calls = [[normal(0, *(n if size == "n" else size for size in left)), normal(1, *right)] for n in (1, 7)]
    compare_node(MS + "FusedMatMul", calls, **options)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", {}), ("HardSigmoid", {"alpha": 0.3, "beta": 0.4}), ("Selu", {"alpha": 1.5, "gamma": 1.1})],
)
def test_fused_gemm(activation, parameters):
    options = {f"activation_{name}": value for name, value in parameters.items()}
    calls = [[normal(0, n, 4), normal(1, 5, 4), normal(2, 5)] for n in (1, 7)]
    compare_node(MS + "FusedGemm", calls, (1, 2), transB=1, beta=0.5, activation=activation, **options)


@pytest.mark.parametrize(
    ("activation", "parameters"), [("Tanh", None), ("Clip", [-1.0, 2.0]), ("LeakyRelu", [0.2])]
)
def test_fused_conv(activation, parameters):
    calls = [
        [normal(0, b, 3, n, 4), normal(1, 5, 3, 3, 3), normal(2, 5), normal(3, b, 5, n, 4)] for b, n in SIZES
    ]
    compare_node(
        MS + "FusedConv", calls, (1, 2), pads=[1] * 4, activation=activation, activation_params=parameters
    )


def test_conv_with_channels_last():
    def oracle(x, weight, bias):
        windows = np.lib.stride_tricks.sliding_window_view(x, (2, 3), (1, 2))
        return np.einsum("nhwcij,fijc->nhwf", windows, weight) + bias

    calls = [[normal(0, b, n + 1, 4, 6), normal(1, 5, 2, 3, 6), normal(2, 5)] for b, n in SIZES]
    compare_node(MS + "NhwcConv", calls, (1, 2), oracle=oracle)


def test_bad_activations_are_refused():
    inputs = [normal(0, 2, 2), normal(1, 2, 2)]
    with pytest.raises(supple.UnsupportedError, match='activation="Other"'):
        supple.compile(one_node(MS + "FusedGemm", inputs, activation="Other"))
    with pytest.raises(supple.ModelError, match="lacks a parameter"):
        supple.compile(one_node(MS + "FusedGemm", inputs, activation="LeakyRelu"))
