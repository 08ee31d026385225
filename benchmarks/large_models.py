"""Synthetic models that are large in nodes or in weights."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH = 16


class _Draft:
    """A graph from "x", float32 [rows, WIDTH], to its last value."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []
        self.generator = np.random.default_rng(0)

    def add(self, op: str, *inputs: str, **attributes: int) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))  # type: ignore[arg-type]
        return name

    def constant(self, value: np.typing.ArrayLike) -> str:
        self.initializers.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.initializers)}"))
        return str(self.initializers[-1].name)

    def weight(self, *shape: int) -> str:
        return self.constant(self.generator.standard_normal(shape, np.float32) / 4)

    def finish(self, width: int = WIDTH) -> onnx.ModelProto:
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", width])
        y = helper.make_tensor_value_info(self.nodes[-1].output[0], TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "large", [x], [y], self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


def _layer(draft: _Draft, x: str) -> str:
    hidden = draft.add("Add", draft.add("MatMul", x, draft.weight(WIDTH, WIDTH)), draft.weight(WIDTH))
    return draft.add(
        "LayerNormalization", draft.add("Add", draft.add("Relu", hidden), x), draft.weight(WIDTH)
    )


def _pointwise(draft: _Draft, x: str) -> str:
    return draft.add("Abs", draft.add("Sub", x, draft.weight(WIDTH)))


def _shapes(draft: _Draft, x: str) -> str:
    rows = draft.add("Gather", draft.add("Shape", x), draft.constant([0]))
    split = draft.add("Reshape", x, draft.add("Concat", rows, draft.constant([4, -1]), axis=0))
    return draft.add("Flatten", draft.add("Softmax", split))


def _chain(step: Callable[[_Draft, str], str], nodes: int) -> onnx.ModelProto:
    draft, x = _Draft(), "x"
    while len(draft.nodes) < nodes:
        x = step(draft, x)
    return draft.finish()


def _ensemble(nodes: int) -> onnx.ModelProto:
    draft = _Draft()
    members = [
        draft.add("Relu", draft.add("MatMul", "x", draft.weight(WIDTH, WIDTH))) for _ in range(nodes // 2)
    ]
    draft.add("Concat", *members, axis=1)
    return draft.finish()


MANY_NODES: dict[str, Callable[[int], onnx.ModelProto]] = {
    "layers": lambda nodes: _chain(_layer, nodes),
    "pointwise chain": lambda nodes: _chain(_pointwise, nodes),
    "shape arithmetic": lambda nodes: _chain(_shapes, nodes),
    "ensemble": _ensemble,
}


def write_heavy_model(folder: Path, layers: int, width: int) -> Path:
    """Square float32 layers with their weights in an external file, which is written a layer at a time."""
    draft, x = _Draft(), "x"
    with (folder / "weights").open("wb") as file:
        for layer in range(layers):
            tensor = TensorProto(
                name=f"w{layer}",
                data_type=TensorProto.FLOAT,
                dims=[width, width],
                data_location=TensorProto.EXTERNAL,
            )
            tensor.external_data.add(key="location", value="weights")
            tensor.external_data.add(key="offset", value=str(file.tell()))
            file.write((draft.generator.random((width, width), np.float32) - 0.5) * (12 / width) ** 0.5)
            draft.initializers.append(tensor)
            x = draft.add("Tanh", draft.add("Gemm", x, tensor.name, transB=layer % 2))
    (folder / "model.onnx").write_bytes(draft.finish(width).SerializeToString())
    return folder / "model.onnx"
