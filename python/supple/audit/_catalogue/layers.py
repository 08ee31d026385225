"""Matrix products, norms, losses, attention and recurrent layers."""

from functools import partial
from typing import Any

import numpy as np

from supple.audit._cases import REALISTIC
from supple.audit._catalogue.entry import (
    FLOAT,
    IMAGE,
    LAYER,
    NUMBERS,
    ROWS,
    Data,
    Entry,
    Operand,
    one,
    weight,
)

_PRODUCT = {"odd": (5, 37, 19), "one": (1, 1, 1), "empty": (0, 3, 4), "no terms": (2, 0, 3)}
_LINEAR = {"odd": (5, 37, 19), "one": (1, 37, 19), "empty": (0, 37, 19), REALISTIC: (128, 768, 768)}
_BATCHED = {"odd": (3, 5, 7, 9), "one": (1, 1, 1, 1), "empty": (0, 2, 3, 4), REALISTIC: (12, 128, 64, 128)}
_SQUARES = {"odd": (3, 5), "one": (1, 1), REALISTIC: (256, 16)}
_CLASSES = {"odd": (5, 37), "one": (1, 2), REALISTIC: (512, 1000)}
_HEADS = {"odd": (2, 4, 7, 8), "one": (1, 4, 1, 8), REALISTIC: (1, 12, 256, 64)}
_STEPS = {"odd": (7, 3, 10), "one": (1, 1, 10), REALISTIC: (64, 8, 128)}
_BATCH = {name: sizes for name, sizes in IMAGE.items() if name != "empty"}
_layer = partial(Entry, dtypes=LAYER)


def _matmul(name: str, operands: Any, **options: Any) -> Entry:
    return Entry(name, operands, "matmul", "numpy.matmul", "matmul", **options)


def _einsum(name: str, equation: str, operands: Any, **options: Any) -> Entry:
    return Entry(
        name,
        operands,
        lambda t, *arrays: t.einsum(equation, *arrays),
        lambda j, *arrays: j.numpy.einsum(equation, *arrays),
        lambda tf, *arrays: tf.einsum(equation, *arrays),
        {"equation": equation},
        **options,
    )


def _affine(data: Data, *shape: int) -> list[Operand]:
    """An input, and a scale and a bias for its second axis."""
    return [data.normal(*shape), data.weight(shape[1]), data.weight(shape[1])]


def _scores(data: Data, m: int, n: int) -> list[Operand]:
    return [data.normal(m, n), data.integers(n, m)]


def _attention(name: str, is_causal: bool, shared: int = 1) -> Entry:
    def in_jax(j: Any, *arrays: Any) -> Any:
        arrays = tuple(array.swapaxes(1, 2) for array in arrays)
        return j.nn.dot_product_attention(*arrays, is_causal=is_causal).swapaxes(1, 2)

    return _layer(
        name,
        lambda d, b, h, n, e: [d.normal(b, h, n, e), *(d.normal(b, h // shared, n, e) for _ in range(2))],
        lambda t, *arrays: t.nn.functional.scaled_dot_product_attention(
            *arrays, is_causal=is_causal, enable_gqa=shared > 1
        ),
        in_jax,
        attributes={"is_causal": int(is_causal)},
        sizes=_HEADS,
        opset=23,
    )


def _recurrent(name: str, gates: tuple[int, ...], function: str, **attributes: Any) -> Entry:
    """`gates` has the place in ONNX's order of each of PyTorch's."""
    width = 64

    def in_torch(t: Any, x: Any, w: Any, r: Any) -> Any:
        weights = [t.cat([each[0].chunk(len(gates))[gate] for gate in gates]) for each in (w, r)]
        start = x.new_zeros(1, x.shape[1], width)
        state = (start, start) if function == "lstm" else start
        return getattr(t, function)(x, state, weights, False, 1, 0.0, False, False, False)[0][:, None]

    rows = len(gates) * width
    return Entry(
        name,
        lambda d, n, b, e: [
            d.normal(n, b, e),
            d.weight(1, rows, e, terms=e),
            d.weight(1, rows, width, terms=width),
        ],
        in_torch,
        attributes={"hidden_size": width, **attributes},
        dtypes=("float32", "float16"),
        sizes=_STEPS,
    )


PRODUCTS = [
    _matmul(
        "MatMul",
        lambda d, m, k, n: [d.normal(m, k), d.normal(k, n)],
        dtypes=NUMBERS,
        sizes={**_PRODUCT, REALISTIC: (256, 512, 512)},
    ),
    _matmul(
        "MatMul by a weight", lambda d, m, k, n: [d.normal(m, k), d.weight(k, n, terms=k)], sizes=_LINEAR
    ),
    _matmul(
        "MatMul of one row",
        lambda d, m, k, n: [d.normal(m, k), d.weight(k, n, terms=k)],
        dtypes=FLOAT,
        sizes={**_LINEAR, REALISTIC: (1, 768, 3072)},
    ),
    _matmul(
        "MatMul of batches",
        lambda d, b, m, k, n: [d.normal(b, m, k), d.normal(b, k, n)],
        dtypes=LAYER,
        sizes=_BATCHED,
    ),
    Entry(
        "Gemm",
        lambda d, m, k, n: [d.normal(m, k), d.weight(n, k, terms=k), d.weight(n)],
        "nn.functional.linear",
        lambda j, x, w, b: x @ w.T + b,
        lambda tf, x, w, b: tf.matmul(x, w, transpose_b=True) + b,
        {"transB": 1},
        sizes=_LINEAR,
    ),
    _einsum(
        "Einsum",
        "bmk,bnk->bmn",
        lambda d, b, m, k, n: [d.normal(b, m, k), d.normal(b, n, k)],
        sizes=_BATCHED,
    ),
    _einsum(
        "Einsum of an outer product", "m,n->mn", lambda d, m, n: [d.normal(m), d.normal(n)], dtypes=FLOAT
    ),
    Entry(
        "Det",
        lambda d, b, n: [d.normal(b, n, n, scale=0.2) + np.eye(n, dtype=d.dtype)],
        "linalg.det",
        "numpy.linalg.det",
        "linalg.det",
        dtypes=("float32", "float64"),
        sizes=_SQUARES,
    ),
]

NORMS = [
    Entry(
        "LayerNormalization",
        _affine,
        lambda t, x, scale, bias: t.layer_norm(x, x.shape[1:], scale, bias),
        lambda j, x, scale, bias: j.nn.standardize(x, epsilon=1e-5) * scale + bias,
        dtypes=LAYER,
        sizes=ROWS,
        keeps_nan=True,
    ),
    _layer(
        "RMSNormalization",
        lambda d, m, n: [d.normal(m, n), d.weight(n)],
        lambda t, x, scale: t.rms_norm(x, x.shape[1:], scale, 1e-5),
        sizes=ROWS,
        opset=23,
    ),
    Entry(
        "BatchNormalization",
        lambda d, *shape: [*_affine(d, *shape), d.weight(shape[1]), weight(d.uniform(0.5, 2, shape[1]))],
        lambda t, x, scale, bias, mean, variance: t.nn.functional.batch_norm(x, mean, variance, scale, bias),
        tensorflow=lambda tf, x, *each: tf.nn.batch_normalization(
            x, *(each[i][:, None, None] for i in (2, 3, 1, 0)), 1e-5
        ),
        sizes=IMAGE,
    ),
    _layer(
        "InstanceNormalization",
        _affine,
        lambda t, x, scale, bias: t.nn.functional.instance_norm(x, weight=scale, bias=bias),
        sizes=_BATCH,
    ),
    _layer(
        "GroupNormalization",
        _affine,
        lambda t, x, scale, bias: t.group_norm(x, 4, scale, bias),
        attributes={"num_groups": 4},
        sizes=IMAGE,
    ),
    _layer(
        "LpNormalization",
        one,
        "nn.functional.normalize",
        tensorflow=lambda tf, x: tf.math.l2_normalize(x, -1),
    ),
    Entry("MeanVarianceNormalization", one, dtypes=FLOAT, sizes=_BATCH),
    _layer(
        "LRN",
        one,
        lambda t, x: t.nn.functional.local_response_norm(x, 5, 0.1),
        attributes={"size": 5, "alpha": 0.1},
        sizes=IMAGE,
    ),
    Entry(
        "SoftmaxCrossEntropyLoss",
        _scores,
        "nn.functional.cross_entropy",
        tensorflow=lambda tf, x, labels: tf.reduce_mean(
            tf.nn.sparse_softmax_cross_entropy_with_logits(labels, x)
        ),
        sizes=_CLASSES,
    ),
    Entry("NegativeLogLikelihoodLoss", _scores, "nn.functional.nll_loss", sizes=_CLASSES),
]

SEQUENCE_MODELS = [
    _attention("Attention", False),
    _attention("Attention causal", True),
    _attention("Attention with grouped queries", True, 2),
    _layer(
        "RotaryEmbedding",
        lambda d, b, h, n, e: [
            d.normal(b, h, n, e),
            d.uniform(-1, 1, b, n, e // 2),
            d.uniform(-1, 1, b, n, e // 2),
        ],
        sizes=_HEADS,
        opset=23,
    ),
    _recurrent("RNN", (0,), "rnn_tanh"),
    _recurrent("GRU", (1, 0, 2), "gru", linear_before_reset=1),
    _recurrent("LSTM", (0, 2, 3, 1), "lstm"),
]
