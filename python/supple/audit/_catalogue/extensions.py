"""Quantised operators, ONNX Runtime's own, and those of classical models. No framework has these as such."""

from functools import partial

import numpy as np

from supple.audit._cases import REALISTIC
from supple.audit._catalogue.entry import (
    FLOAT,
    IMAGE,
    ROWS,
    TOKENS,
    Constant,
    Data,
    Entry,
    Operand,
    one,
    one_and,
    setting,
    two,
)

_LINEAR = {"odd": (5, 64, 24), "one": (1, 64, 24), "empty": (0, 64, 24), REALISTIC: (128, 768, 768)}
_BATCH = {name: sizes for name, sizes in IMAGE.items() if name != "empty"}
_FULL = {"odd": (5, 37), "one": (1, 2), REALISTIC: (512, 768)}
_FEATURES = {"odd": (5, 16), "one": (1, 16), REALISTIC: (8192, 16)}
_HEADS = 4
_bytes = partial(Entry, dtypes=("uint8",))
_requantised = partial(_bytes, slack=1)
_own = partial(Entry, dtypes=FLOAT, sizes=TOKENS)
_classical = partial(Entry, dtypes=FLOAT, sizes=_FEATURES)


def _scale(scale: float, zero: int = 128, dtype: type[np.generic] = np.uint8) -> list[Operand]:
    return [setting(scale, np.float32), setting(zero, dtype)]


def _codes(data: Data, *shape: int) -> Operand:
    return data.integers(256, *shape, dtype=np.uint8)


def _coded(data: Data, *shape: int) -> list[Operand]:
    return [_codes(data, *shape), *_scale(0.0231)]


def _weights(data: Data, *shape: int) -> Constant:
    """They keep to 7 bits, at which no instruction saturates."""
    return setting(data.integers(64, *shape, start=-63), np.int8)


def _coded_weights(data: Data, *shape: int) -> list[Operand]:
    return [_weights(data, *shape), *_scale(0.0017, 0, np.int8)]


def _floats(data: Data, *shape: int) -> list[float]:
    return [float(value) for value in data.normal(*shape).ravel()]


def _forest(trees: int, depth: int) -> dict[str, object]:
    """Full trees over 16 features, with one target."""
    data, size = Data("float32"), 2 ** (depth + 1) - 1
    tree, node = np.divmod(np.arange(trees * size), size)
    is_leaf = node >= size // 2
    return {
        "n_targets": 1,
        "nodes_treeids": tree.tolist(),
        "nodes_nodeids": node.tolist(),
        "nodes_featureids": data.integers(16, len(node)).tolist(),
        "nodes_values": _floats(data, len(node)),
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * node + 1).tolist(),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * node + 2).tolist(),
        "target_treeids": tree[is_leaf].tolist(),
        "target_nodeids": node[is_leaf].tolist(),
        "target_ids": [0] * int(is_leaf.sum()),
        "target_weights": _floats(data, int(is_leaf.sum())),
    }


_OUT = _scale(0.0473)
_DATA = Data("float32")

QUANTISATION = [
    Entry("QuantizeLinear", one_and(*_scale(0.0231)), dtypes=FLOAT),
    _bytes("DequantizeLinear", _coded),
    Entry("DynamicQuantizeLinear", one, dtypes=FLOAT, sizes=_FULL, outputs=3),
    _bytes("MatMulInteger", lambda d, m, k, n: [_codes(d, m, k), _weights(d, k, n)], sizes=_LINEAR),
    _requantised(
        "QLinearMatMul", lambda d, m, k, n: [*_coded(d, m, k), *_coded_weights(d, k, n), *_OUT], sizes=_LINEAR
    ),
    _bytes(
        "ConvInteger",
        lambda d, b, c, h, w: [_codes(d, b, c, h, w), _weights(d, c, c, 3, 3)],
        sizes=_BATCH,
    ),
    _requantised(
        "QLinearConv",
        lambda d, b, c, h, w: [*_coded(d, b, c, h, w), *_coded_weights(d, c, c, 3, 3), *_OUT],
        attributes={"pads": [1] * 4},
        sizes=_BATCH,
    ),
    _requantised("com.microsoft.QLinearAdd", lambda d, m, n: [*_coded(d, m, n), *_coded(d, m, n), *_OUT]),
    _requantised("com.microsoft.QLinearMul", lambda d, m, n: [*_coded(d, m, n), *_coded(d, m, n), *_OUT]),
    _requantised("com.microsoft.QLinearSigmoid", lambda d, m, n: [*_coded(d, m, n), *_scale(1 / 256, 0)]),
    _requantised("com.microsoft.QLinearLeakyRelu", lambda d, m, n: [*_coded(d, m, n), *_OUT]),
    _requantised(
        "com.microsoft.QLinearConcat",
        lambda d, m, n: [*_OUT, *_coded(d, m, n), *_coded(d, m, n)],
        attributes={"axis": 1},
    ),
    _requantised(
        "com.microsoft.QLinearGlobalAveragePool", lambda d, *shape: [*_coded(d, *shape), *_OUT], sizes=_BATCH
    ),
    _own(
        "com.microsoft.DynamicQuantizeMatMul",
        lambda d, b, n, e: [d.normal(b, n, e), *_coded_weights(d, e, e)],
    ),
    _bytes(
        "com.microsoft.MatMulIntegerToFloat",
        lambda d, m, k, n: [
            _codes(d, m, k),
            _weights(d, k, n),
            *(setting([0.02], np.float32) for _ in range(2)),
        ],
        sizes=_LINEAR,
    ),
    Entry(
        "com.microsoft.MatMulNBits",
        lambda d, m: [
            d.normal(m, 768),
            setting(d.integers(256, 256, 24, 16), np.uint8),
            setting(d.uniform(0.01, 0.02, 256 * 24), d.dtype),
        ],
        attributes={"K": 768, "N": 256, "bits": 4, "block_size": 32},
        dtypes=FLOAT,
        sizes={"odd": (5,), "one": (1,), REALISTIC: (16,)},
    ),
]

EXTENSIONS = [
    _own("com.microsoft.Gelu", one),
    _own("com.microsoft.FastGelu", one),
    _own("com.microsoft.QuickGelu", one),
    _own("com.microsoft.BiasGelu", lambda d, b, n, e: [d.normal(b, n, e), d.weight(e)]),
    _own(
        "com.microsoft.SkipLayerNormalization",
        lambda d, b, n, e: [*two(d, b, n, e), d.weight(e), d.weight(e)],
    ),
    _own(
        "com.microsoft.SkipSimplifiedLayerNormalization", lambda d, b, n, e: [*two(d, b, n, e), d.weight(e)]
    ),
    _own("SimplifiedLayerNormalization", lambda d, m, n: [d.normal(m, n), d.weight(n)], sizes=ROWS),
    _own("com.microsoft.FusedMatMul", two, attributes={"transB": 1, "alpha": 0.125}),
    Entry(
        "com.microsoft.FusedGemm",
        lambda d, m, k, n: [d.normal(m, k), d.weight(k, n, terms=k), d.weight(n)],
        attributes={"activation": "Relu"},
        dtypes=FLOAT,
        sizes=_LINEAR,
    ),
    _own(
        "com.microsoft.FusedConv",
        lambda d, b, c, h, w: [d.normal(b, c, h, w), d.weight(c, c, 3, 3, terms=9 * c)],
        attributes={"activation": "Relu"},
        sizes=_BATCH,
    ),
    _own(
        "com.microsoft.Attention",
        lambda d, b, n, e: [d.normal(b, n, e), d.weight(e, 3 * e, terms=e), d.weight(3 * e)],
        attributes={"num_heads": _HEADS},
    ),
    _own(
        "com.microsoft.MultiHeadAttention",
        lambda d, *shape: [*two(d, *shape), d.normal(*shape)],
        attributes={"num_heads": _HEADS},
    ),
    _own(
        "com.microsoft.EmbedLayerNormalization",
        lambda d, b, n, e: [
            d.integers(500, b, n, dtype=np.int32),
            None,
            d.weight(500, e),
            d.weight(128, e),
            None,
            d.weight(e),
            d.weight(e),
        ],
        outputs=2,
    ),
    _classical("ai.onnx.ml.Binarizer", one),
    _classical("ai.onnx.ml.Normalizer", one, attributes={"norm": "L2"}),
    _classical(
        "ai.onnx.ml.Scaler", one, attributes={"offset": _floats(_DATA, 16), "scale": _floats(_DATA, 16)}
    ),
    _classical(
        "ai.onnx.ml.Imputer",
        one,
        attributes={"imputed_value_floats": [0.5], "replaced_value_float": np.nan},
        keeps_nan=True,
    ),
    _classical("ai.onnx.ml.ArrayFeatureExtractor", one_and(setting([3, 1, 4, 9]))),
    _classical(
        "ai.onnx.ml.LinearRegressor",
        one,
        attributes={"coefficients": _floats(_DATA, 16), "intercepts": [0.5]},
    ),
    _classical(
        "ai.onnx.ml.LinearClassifier",
        one,
        attributes={
            "coefficients": _floats(_DATA, 48),
            "intercepts": [0.0] * 3,
            "classlabels_ints": [4, 5, 6],
        },
        outputs=2,
    ),
    _classical(
        "ai.onnx.ml.LabelEncoder",
        one,
        attributes={"keys_int64s": range(-8, 8), "values_int64s": range(16)},
        dtypes=("int64",),
    ),
    _classical("ai.onnx.ml.OneHotEncoder", one, attributes={"cats_int64s": range(4)}, dtypes=("int64",)),
    _classical("ai.onnx.ml.TreeEnsembleRegressor", one, attributes=_forest(20, 6)),
]
