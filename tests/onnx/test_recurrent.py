"""RNN, GRU and LSTM."""

import numpy as np
import pytest
import supple
from onnx.reference import ReferenceEvaluator

from tests.onnx.single_nodes import codes, compare_node, scales
from tests.onnx.support import build, compare, compare_at, noise

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
HIDDEN = 5


def weights(op, directions):
    rows = GATES[op] * HIDDEN
    shapes = {"W": (rows, 3), "R": (rows, HIDDEN), "B": (2 * rows,), "P": (3 * HIDDEN,)}
    return {name: noise(directions, *shape) / 2 for name, shape in shapes.items()}


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", 'direction="reverse", clip=0.7'),
        ("RNN", 'direction="bidirectional", activations=["Softsign", "Elu"], activation_alpha=[0.3]'),
        ("GRU", 'direction="bidirectional", linear_before_reset=1'),
        (
            "GRU",
            'clip=1.5, activations=["HardSigmoid", "Affine"], '
            "activation_alpha=[0.3, 0.5], activation_beta=[0.4, 0.1]",
        ),
        ("LSTM", 'direction="bidirectional", clip=0.9'),
        (
            "LSTM",
            'input_forget=1, activations=["Sigmoid", "LeakyRelu", "ScaledTanh"], '
            "activation_alpha=[0.1, 2.0], activation_beta=[0.5]",
        ),
    ],
)
def test_every_input_and_attribute(op, attributes):
    directions = 2 if "bidirectional" in attributes else 1
    outputs, more = ("y, last, cell", ", h, P") if op == "LSTM" else ("y, last", "")
    body = f"{outputs} = {op}<hidden_size={HIDDEN}, {attributes}>(x, W, R, B, lengths, h{more})"
    inputs = f"float[a, b, 3] x, int32[b] lengths, float[{directions}, b, {HIDDEN}] h"
    feeds = [
        {"x": noise(a, len(rows), 3), "lengths": np.int32(rows), "h": noise(directions, len(rows), HIDDEN)}
        for a, rows in [(1, [1]), (6, [6, 2, 0, 5])]
    ]
    compare(build(inputs, body, outputs, **weights(op, directions)), feeds)


@pytest.mark.parametrize("op", GATES)
def test_batch_first(op):
    body = f'y, last = {op}<hidden_size={HIDDEN}, layout=1, direction="bidirectional">(x, W, R)'
    model = build("float[a, b, 3] x", body, "y, last", **weights(op, 2))
    compare_at(model, [(3, 4)], lambda x: tuple(ReferenceEvaluator(model).run(None, {"x": x})))
    y, last = supple.compile(model)(noise(3, 0, 3))
    assert (y.shape, last.shape, last.any()) == ((3, 0, 2, HIDDEN), (3, 2, HIDDEN), False)


@pytest.mark.parametrize("shape", [(2,), (2, 4 * HIDDEN)])
def test_quantised_weights(shape):
    stored = [codes(1, 2, 3, 4 * HIDDEN, dtype=np.int8), codes(2, 2, HIDDEN, 4 * HIDDEN, dtype=np.int8)]
    stored = [weight // 2 for weight in stored]  # Larger ones can saturate in ONNX Runtime.
    zeros = np.zeros(shape, np.int8)
    ranges = [scales(3, *shape) / 8, zeros, scales(4, *shape) / 8, zeros]
    calls = [[noise(a, b, 3), *stored, *[None] * 5, *ranges] for a, b in [(1, 2), (6, 3)]]
    options = {"outputs": 3, "hidden_size": HIDDEN, "direction": "bidirectional"}
    compare_node("com.microsoft.DynamicQuantizeLSTM", calls, range(1, 12), atol=0.02, **options)


def test_lengths_out_of_range():
    model = build("float[a, 1, 3] x, int32[1] lengths", 'y = RNN(x, W, R, "", lengths)', **weights("RNN", 1))
    with pytest.raises(supple.InputError, match="sequence_lens must be from 0 to 2"):
        supple.compile(model)(noise(2, 1, 3), np.int32([3]))


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ("hidden_size=4", "W must have the shape"),
        ('direction="bidirectional"', "W must have the shape"),
        ('activations=["Tanh"]', "must be 2 activations"),
        ('activations=["Tanh", "Sine"]', 'no activation "Sine"'),
        ("clip=-1.0", "clip must be positive"),
    ],
)
def test_malformed_layers(attributes, cause):
    with pytest.raises(supple.ModelError, match=cause):
        supple.compile(build("float[a, b, 3] x", f"y = GRU<{attributes}>(x, W, R)", **weights("GRU", 1)))
