"""Rebuilds an encoder's self-attention from ONNX Runtime's own `Attention` op.

ONNX Runtime's optimiser does this for older exports, but does not recognise what PyTorch writes for
`scaled_dot_product_attention`. Leaving that unfused would make the peer look slower than it can be.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper


class _Wiring:
    """Walks along a graph's activations, ignoring its weights and its shape arithmetic."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.weights = {tensor.name: tensor for tensor in graph.initializer}
        self.producer: dict[str, onnx.NodeProto] = {name: node for node in graph.node for name in node.output}
        readers = [node for node in graph.node if node.op_type not in ("Shape", "IsNaN")]
        self.consumer: dict[str, onnx.NodeProto] = {name: node for node in readers for name in node.input}

    def product_before(self, name: str) -> onnx.NodeProto:
        while (node := self.producer[name]).op_type != "MatMul":
            name = next(operand for operand in node.input if operand not in self.weights)
        return node

    def product_after(self, name: str) -> onnx.NodeProto:
        while (node := self.consumer[name]).op_type != "MatMul":
            name = node.output[0]
        return node

    def bias_of(self, product: onnx.NodeProto) -> str:
        operands: list[str] = list(self.consumer[product.output[0]].input)
        return next(name for name in operands if name in self.weights)

    def join(self, names: list[str], joined_name: str) -> onnx.TensorProto:
        arrays = [numpy_helper.to_array(self.weights[name]) for name in names]
        return numpy_helper.from_array(np.concatenate(arrays, axis=-1), joined_name)


def fuse_attention(graph: onnx.GraphProto, heads: int) -> None:
    """Takes every `Softmax` for bidirectional attention. The caller prunes and sorts the nodes afterwards."""
    wiring = _Wiring(graph)
    mask = []
    if any(tensor.name == "attention_mask" for tensor in graph.input):
        mask = ["attention_mask.int32"]
        graph.node.append(helper.make_node("Cast", ["attention_mask"], mask, to=onnx.TensorProto.INT32))

    for softmax in [node for node in graph.node if node.op_type == "Softmax"]:
        scores, mixing = wiring.product_before(softmax.input[0]), wiring.product_after(softmax.output[0])
        projections = [wiring.product_before(name) for name in (*scores.input, mixing.input[1])]
        name = f"{softmax.output[0]}.attention"
        weight = wiring.join([node.input[1] for node in projections], f"{name}.weight")
        bias = wiring.join([wiring.bias_of(node) for node in projections], f"{name}.bias")
        graph.initializer.extend([weight, bias])
        inputs = [projections[0].input[0], weight.name, bias.name, *mask]
        fused = helper.make_node("Attention", inputs, [name], domain="com.microsoft", num_heads=heads)
        graph.node.append(fused)
        wiring.product_after(mixing.output[0]).input[0] = name
