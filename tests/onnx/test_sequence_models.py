"""Linear attention and its companions, and the determinant, at sizes that vary."""

import numpy as np
import pytest
import supple
from onnx import helper
from onnx.reference import ReferenceEvaluator

from tests.onnx.support import build, compare, compare_at, floats, integers, noise


def reference(model):
    evaluator = ReferenceEvaluator(model)
    return lambda **feeds: tuple(evaluator.run(None, feeds))


@pytest.mark.parametrize(
    ("heads", "queries", "values"), [("q_num_heads=4", 12, 2), ("q_num_heads=2, v_num_heads=4", 6, 4)]
)
def test_linear_attention(heads, queries, values):
    inputs = f"""float[a, b, {queries}] q, float[a, b, 6] k, float[a, b, {values * 5}] v,
        float[a, {values}, 3, 5] past, float[a, b, {values}] decay, float[a, b, 1] beta"""
    body = f"y, state, states = LinearAttention<kv_num_heads=2, {heads}>(q, k, v, past, decay, beta)"
    model = build(inputs, body, "y, state, states", opset=29)
    compare_at(model, [(1, 1), (2, 4), (2, 0)], reference(model), atol=1e-3)


@pytest.mark.parametrize("taps", ["3", "c"])
def test_causal_convolution(taps):
    body = 'y, state = CausalConvWithState<dilation=2, activation="silu">(x, weight, bias)'
    model = build(f"float[2, a, b] x, float[a, 1, {taps}] weight, float[a] bias", body, "y, state", opset=29)
    compare_at(model, [(3, 9, 4), (1, 1, 1), (2, 2, 20)], reference(model))


@pytest.mark.parametrize(("mode", "starts"), [("linear", (3, 0)), ("circular", (4, 13))])
def test_writing_into_a_cache(mode, starts):
    body = f'y = TensorScatter<mode="{mode}">(cache, update, starts)'
    model = build("float[a, 3, b, 4] cache, float[a, 3, c, 4] update, int64[a] starts", body, opset=24)
    feeds = [
        {"cache": noise(2, 3, 5, 4), "update": noise(2, 3, c, 4), "starts": integers(*starts)} for c in (0, 2)
    ]
    compare(model, feeds, reference(model))
    if mode == "linear":
        with pytest.raises(supple.InputError, match="write index must be from 0 to 3"):
            supple.compile(model)(noise(2, 3, 5, 4), noise(2, 3, 2, 4), integers(0, -1))


def test_grouped_products():
    weight, bias = noise(5, 7, 9), noise(5, 9)
    body = "y = GroupedMatMul(x, weight, groups, bias)"
    model = build("float[a, 7] x, int64[a, b] groups", body, opset=29, weight=weight, bias=bias)
    feeds = [
        {"x": noise(a, 7), "groups": abs(noise(a, b, dtype=np.int64))} for a, b in [(1, 2), (300, 2), (0, 1)]
    ]
    compare(model, feeds, lambda x, groups: np.einsum("mk,mskn->msn", x, weight[groups]) + bias[groups])
    with pytest.raises(supple.InputError, match="group index must be from 0 to 4"):
        supple.compile(model)(noise(1, 7), np.array([[-1]]))


def test_running_log_sums_stay_accurate():
    rows = [
        floats(-np.inf, -1000, 0, 1000, np.inf, 1),
        np.linspace(0, 1, 100_000, dtype=np.float32),
        floats(),
    ]
    model = build("float[a, b] x", "y = LogCumSumExp<axis=-1>(x)", opset=29)
    feeds = [{"x": row[None]} for row in rows]
    compare(model, feeds, lambda x: np.logaddexp.accumulate(np.float64(x), 1).astype(np.float32), rtol=1e-6)


def test_flexible_attention_reads_outer_names():
    body = "y = ai.onnx.preview.FlexAttention<score_mod = add (s) => (t) { t = Add(s, bias) }>(q, k, k)"
    inputs = "float[2, 4, a, 3] q, float[2, 2, b, 3] k, float[a, b] bias"
    model = build(inputs, body)
    model.opset_import.append(helper.make_opsetid("ai.onnx.preview", 1))
    compare_at(model, [(1, 1), (5, 7)], reference(build(inputs, "y = Attention(q, k, k, bias)")))


def test_determinants():
    special = np.float32([[[0, 1], [1, 0]], [[1, 2], [2, 4]], [[0, 1], [0, 1]]])
    matrices = [special, noise(2, 9, 9), noise(1, 1, 1), noise(2, 0, 0), noise(0, 3, 3)]
    compare(build("float[a, b, b] x", "y = Det(x)"), [{"x": x} for x in matrices], lambda x: np.linalg.det(x))
