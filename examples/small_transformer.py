"""A small transformer encoder with seeded weights, for when no real model can be downloaded."""

import math
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

VOCABULARY = 4096
WIDTH = 128
HEADS = 4
LAYERS = 2
LONGEST = 512


class _Builder:
    """Collects nodes and weights. Each method returns the name of the tensor that it makes."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self._random = np.random.default_rng(0)

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def constant(self, array: NDArray[Any]) -> str:
        name = f"weight_{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(array, name))
        return name

    def integers(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def scalar(self, value: float) -> str:
        return self.constant(np.array(value, np.float32))

    def normal(self, *shape: int, mean: float = 0.0, deviation: float) -> str:
        return self.constant(self._random.normal(mean, deviation, shape).astype(np.float32))

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        product = self.node("MatMul", x, self.normal(inputs, outputs, deviation=0.5 / math.sqrt(inputs)))
        return self.node("Add", product, self.normal(outputs, deviation=0.02))

    def add_and_normalise(self, x: str, y: str) -> str:
        scale, bias = self.normal(WIDTH, mean=1.0, deviation=0.02), self.normal(WIDTH, deviation=0.02)
        return self.node("LayerNormalization", self.node("Add", x, y), scale, bias)


def _embed(graph: _Builder) -> str:
    words = graph.node("Gather", graph.normal(VOCABULARY, WIDTH, deviation=1.0), "input_ids")
    length = graph.node("Shape", "input_ids", start=1)
    positions = graph.node("Slice", graph.normal(LONGEST, WIDTH, deviation=0.1), graph.integers(0), length)
    return graph.add_and_normalise(words, positions)


def _attend(graph: _Builder, x: str, is_real: str) -> str:
    def project(*order: int) -> str:
        heads = graph.node("Reshape", graph.linear(x, WIDTH, WIDTH), graph.integers(0, 0, HEADS, -1))
        return graph.node("Transpose", heads, perm=order)

    queries, keys, values = project(0, 2, 1, 3), project(0, 2, 3, 1), project(0, 2, 1, 3)
    scores = graph.node("Div", graph.node("MatMul", queries, keys), graph.scalar(math.sqrt(WIDTH / HEADS)))
    weights = graph.node("Softmax", graph.node("Where", is_real, scores, graph.scalar(-1e9)))
    mixed = graph.node("Transpose", graph.node("MatMul", weights, values), perm=(0, 2, 1, 3))
    return graph.linear(graph.node("Reshape", mixed, graph.integers(0, 0, WIDTH)), WIDTH, WIDTH)


def build_small_transformer() -> onnx.ModelProto:
    graph = _Builder()
    mask = graph.node("Unsqueeze", "attention_mask", graph.integers(1, 2))
    is_real = graph.node("Cast", mask, to=TensorProto.BOOL)
    x = _embed(graph)
    for _ in range(LAYERS):
        x = graph.add_and_normalise(x, _attend(graph, x, is_real))
        hidden = graph.node("Gelu", graph.linear(x, WIDTH, 4 * WIDTH))
        x = graph.add_and_normalise(x, graph.linear(hidden, 4 * WIDTH, WIDTH))

    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "length"])
        for name in ("input_ids", "attention_mask")
    ]
    output = helper.make_tensor_value_info(x, TensorProto.FLOAT, ["batch", "length", WIDTH])
    return helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "small_transformer", inputs, [output], graph.weights),
        opset_imports=[helper.make_opsetid("", 20)],
    )
