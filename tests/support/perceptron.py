"""A small model to train, and its batches."""

import numpy as np
from toy_models import from_text

WIDTH, HIDDEN, CLASSES = 6, 20, 4


def initial_weights(dtype=np.float32, seed=0):
    random = np.random.default_rng(seed)
    shapes = {"w1": (HIDDEN, WIDTH), "b1": (HIDDEN,), "w2": (HIDDEN, CLASSES), "b2": (CLASSES,)}
    return {name: random.uniform(-0.5, 0.5, shape).astype(dtype) for name, shape in shapes.items()}


def perceptron(dtype=np.float32, seed=0, dropout=False):
    element = {"float16": "float16", "float32": "float", "float64": "double"}[np.dtype(dtype).name]
    text = f"""
    perceptron ({element}[batch, {WIDTH}] x) => ({element}[batch, {CLASSES}] y) {{
        sums = Gemm<transB = 1>(x, w1, b1)
        hidden = Tanh(sums)
        kept = {"Dropout(hidden, ratio, trains)" if dropout else "Identity(hidden)"}
        products = MatMul(kept, w2)
        y = Add(products, b2)
    }}"""
    settings = {"ratio": np.array(0.25, np.float32), "trains": np.array(True)} if dropout else {}
    return from_text(text, **initial_weights(dtype, seed), **settings)


def batch(rows, seed=0, dtype=np.float32):
    random = np.random.default_rng([rows, seed])
    return random.standard_normal((rows, WIDTH)).astype(dtype), random.integers(0, CLASSES, rows)


def assert_same_bits(actual, expected):
    assert list(actual) == list(expected)
    for name in expected:
        assert actual[name].tobytes() == expected[name].tobytes(), name
