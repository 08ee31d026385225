"""Whole models as ONNX Runtime's own quantiser writes them."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from tests.onnx.single_nodes import normal
from tests.onnx.support import build, compare

BODY = """
    c = Conv<pads=[1, 1, 1, 1]>(x, w, bias)
    r = LeakyRelu(c)
    s = Sigmoid(c)
    m = Mul(r, s)
    t = Add(m, c)
    p = AveragePool<kernel_shape=[2, 2]>(t)
    j = Concat<axis=1>(p, p)
    g = GlobalAveragePool(j)
    f = Flatten(g)
    h = Gemm<transB=1>(f, v, bias)
    k = MatMul(h, u)
    y = Softmax(k)"""


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = ({"x": normal(seed, 2, 3, 6, 6)} for seed in range(4))

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("form", ["QOperator", "QDQ", "dynamic"])
def test_a_quantized_network(tmp_path, form):
    weights = {"w": normal(1, 8, 3, 3, 3), "bias": normal(2, 8), "v": normal(3, 8, 16), "u": normal(4, 8, 5)}
    model = build("float[a, 3, b, b] x", BODY, "float[a, 5] y", 17, **{k: v / 4 for k, v in weights.items()})
    path = tmp_path / "quantized.onnx"
    unsigned = {"weight_type": quantization.QuantType.QUInt8}  # Signed weights can saturate in ONNX Runtime.
    if form == "dynamic":
        quantization.quantize_dynamic(model, path, **unsigned)
    else:
        options = {"activation_type": quantization.QuantType.QUInt8, "per_channel": form == "QDQ", **unsigned}
        quantization.quantize_static(model, path, Calibration(), quantization.QuantFormat[form], **options)
    compare(
        onnx.load(path), [{"x": normal(9, a, 3, b, b)} for a, b in [(1, 2), (3, 9)]], atol=np.float32(0.01)
    )
