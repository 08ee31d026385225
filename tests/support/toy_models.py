"""Small ONNX models for the tests of the Python API and of the command."""

import numpy as np
import onnx.parser
from onnx import helper, numpy_helper

VOCABULARY = 50
WIDTH = 24
HEADS, SIZE = 2, 12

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


def decoder():
    """One layer of attention. Keys are cached transposed, so the two caches grow along different axes."""
    text = f"""
    decoder (float[batch, {HEADS}, {SIZE}, past] past_key, int64[batch, length] ids,
             float[batch, {HEADS}, past, {SIZE}] past_value, int64[n] picks)
        => (float[batch, {HEADS}, {SIZE}, total] present_key, float[batch, {HEADS}, length, n] picked,
            float[batch, {HEADS}, total, {SIZE}] present_value) {{
        embedded = Gather(table, ids)
        query = Transpose<perm = [0, 2, 1, 3]>(embedded)
        key = Transpose<perm = [0, 2, 3, 1]>(embedded)
        value = MatMul(query, weight)
        keys = Concat<axis = 3>(past_key, key)
        present_key = Identity(keys)
        present_value = Concat<axis = 2>(past_value, value)
        scores = MatMul(query, keys)
        shares = Softmax<axis = -1>(scores)
        mixed = MatMul(shares, present_value)
        picked = Gather<axis = 3>(mixed, picks)
    }}"""
    random = np.random.default_rng(0)
    table = random.uniform(-1, 1, (VOCABULARY, HEADS, SIZE)).astype(np.float32)
    return from_text(text, table=table, weight=random.uniform(-1, 1, (SIZE, SIZE)).astype(np.float32))


def tokens(batch, length, seed=0):
    ids = np.random.default_rng(seed).integers(VOCABULARY, size=(batch, length))
    return {"ids": ids, "picks": np.arange(SIZE)}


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
