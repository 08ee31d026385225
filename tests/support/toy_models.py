"""Small ONNX models for the tests of the Python API and of the command."""

import numpy as np
import onnx.parser
from onnx import helper, numpy_helper

VOCABULARY = 50
WIDTH = 24

DTYPES = ["bool", "float16", "bfloat16", "float32", "float64"] + [
    f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
]


def from_text(text, **weights):
    """A model from ONNX's text form. Each node is named after its first output."""
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 20]>' + text)
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    for node in model.graph.node:
        node.name = f"make_{node.output[0]}"
    return model


def encoder_weights():
    random = np.random.default_rng(0)
    shapes = {"table": (VOCABULARY, WIDTH), "weight": (WIDTH, WIDTH)}
    return {name: random.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes.items()}


def encoder():
    """Looks tokens up, projects them, and pools them under a mask."""
    text = f"""
    encoder (int64[batch, length] ids, float[batch, length] mask)
        => (float[batch, length, {WIDTH}] tokens, float[batch, {WIDTH}] pooled) {{
        embedded = Gather(table, ids)
        projected = MatMul(embedded, weight)
        tokens = Softmax<axis = -1>(projected)
        column = Unsqueeze(mask, last)
        masked = Mul(tokens, column)
        pooled = ReduceSum<keepdims = 0>(masked, second)
    }}"""
    return from_text(text, last=np.array([2]), second=np.array([1]), **encoder_weights())


def encoder_feeds(batch, length, seed=0):
    random = np.random.default_rng(seed)
    mask = random.integers(0, 2, (batch, length)).astype(np.float32)
    return {"ids": random.integers(0, VOCABULARY, (batch, length)), "mask": mask}


def assert_encodes(outputs, feeds):
    """Compares the encoder's outputs with NumPy's."""
    weights = encoder_weights()
    scores = np.exp(weights["table"][feeds["ids"]].astype(np.float64) @ weights["weight"])
    tokens = scores / scores.sum(-1, keepdims=True)
    pooled = (tokens * feeds["mask"][..., None]).sum(1)
    assert list(outputs) == ["tokens", "pooled"]
    for name, expected in [("tokens", tokens), ("pooled", pooled)]:
        np.testing.assert_allclose(outputs[name], expected.astype(np.float32), 1e-4, 1e-6, strict=True)


def transposer(dtype="float32", shape=("rows", "columns"), names=("x", "y")):
    """Reverses the axes, which works for every dtype and shows any mistake in strides."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        [helper.make_node("Transpose", [names[0]], [names[1]], name=names[1])],
        "transposer",
        [helper.make_tensor_value_info(names[0], element, shape)],
        [helper.make_tensor_value_info(names[1], element, shape[::-1])],
    )
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
