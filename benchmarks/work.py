"""Counts the work that one run of a model cannot avoid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnxruntime

from benchmarks.zoo import Feeds

_LARGE_WEIGHT_ELEMENTS = 10_000


@dataclass(frozen=True)
class Work:
    operations: int
    """Multiplications and additions in matrix products and convolutions."""
    weight_bytes: int


class WorkCounter:
    """Reads sizes from a real run, because ONNX's shape inference loses track of computed shapes."""

    def __init__(self, path: Path) -> None:
        model = onnx.load(path, load_external_data=False)
        graph = model.graph
        self._weight_bytes = _weight_bytes(graph)
        products = [node for node in graph.node if node.op_type in ("MatMul", "Gemm", "Conv")]
        self._products = [onnx.NodeProto.FromString(node.SerializeToString()) for node in products]
        self._tensors = sorted({name for node in products for name in (node.input[1], node.output[0])})

        _drop_large_weights(graph)
        del graph.output[:]
        for name in self._tensors:
            graph.node.append(onnx.helper.make_node("Shape", [name], [f"{name}:shape"]))
            graph.output.append(onnx.helper.make_empty_tensor_value_info(f"{name}:shape"))
        onnx.load_external_data_for_model(model, str(path.parent))
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def count(self, feeds: Feeds) -> Work:
        results = self._session.run(None, feeds)
        shapes = {name: shape.tolist() for name, shape in zip(self._tensors, results, strict=True)}
        multiply_adds = sum(
            math.prod(shapes[node.output[0]]) * _terms_per_output(node, shapes[node.input[1]])
            for node in self._products
        )
        return Work(2 * multiply_adds, self._weight_bytes)


def _drop_large_weights(graph: onnx.GraphProto) -> None:
    """No shape depends on their values, and zeros load several times faster."""
    for position, tensor in reversed(list(enumerate(graph.initializer))):
        if tensor.data_type != onnx.TensorProto.FLOAT or math.prod(tensor.dims) < _LARGE_WEIGHT_ELEMENTS:
            continue
        sizes = f"{tensor.name}:sizes"
        graph.node.append(onnx.helper.make_node("Constant", [], [sizes], value_ints=list(tensor.dims)))
        graph.node.append(onnx.helper.make_node("ConstantOfShape", [sizes], [tensor.name]))
        del graph.initializer[position]


def _terms_per_output(node: onnx.NodeProto, right_shape: Sequence[int]) -> int:
    if node.op_type == "Conv":
        return math.prod(right_shape[1:])
    transposed = any(attribute.name == "transB" and attribute.i for attribute in node.attribute)
    return right_shape[-1 if transposed or len(right_shape) == 1 else -2]


def _weight_bytes(graph: onnx.GraphProto) -> int:
    """Leaves out embedding tables, of which a run reads only a few rows."""
    read_whole = {name for node in graph.node if node.op_type != "Gather" for name in node.input}
    return sum(
        math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        for tensor in graph.initializer
        if tensor.name in read_whole
    )
