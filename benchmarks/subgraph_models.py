"""The memory-bound subgraphs of a transformer layer, each in ONNX's ops and in ONNX Runtime's fused ones."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

from benchmarks.zoo import Feeds

Shape = tuple[int | str, ...]

_SIZES = {"batch": 8, "length": 128}


def _concrete(shape: Shape) -> list[int]:
    return [_SIZES[size] if isinstance(size, str) else size for size in shape]


@dataclass(frozen=True)
class Subgraph:
    """Its one output, `y`, has the shape of its first input."""

    key: str
    name: str
    inputs: dict[str, Shape]
    nodes: str
    """In ONNX's text form."""
    fused_nodes: str | None = None
    """The same in ONNX Runtime's own ops, if it has any for this on a CPU."""
    weight_widths: dict[str, int] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"{self.name}, {' x '.join(map(str, _concrete(self.inputs['x'])))}"

    def weights(self) -> Feeds:
        random = np.random.default_rng(1)
        return {name: 0.5 + random.random(width, np.float32) for name, width in self.weight_widths.items()}

    def feeds(self) -> Feeds:
        random = np.random.default_rng(0)
        feeds: Feeds = {
            name: random.standard_normal(_concrete(shape), np.float32) for name, shape in self.inputs.items()
        }
        if "mask" in feeds:
            # Transformers' additive mask, here hiding about a third of the keys.
            feeds["mask"] = np.where(feeds["mask"] < 0.5, np.float32(0), np.finfo(np.float32).min)
        return feeds

    def save(self, path: Path, nodes: str, fixed_shapes: bool) -> Path:
        header = '<ir_version: 9, opset_import: ["" : 20, "com.microsoft" : 1]>'
        model = onnx.parser.parse_model(f"{header} subgraph () => () {{ {nodes} }}")
        for name, shape in [*self.inputs.items(), ("y", self.inputs["x"])]:
            sizes = _concrete(shape) if fixed_shapes else shape
            tensors = model.graph.output if name == "y" else model.graph.input
            tensors.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, sizes))
        model.graph.initializer.extend(
            numpy_helper.from_array(array, name) for name, array in self.weights().items()
        )
        onnx.save(model, path)
        return path


SUBGRAPHS = (
    Subgraph(
        "bias-gelu",
        "Bias with GELU",
        {"x": ("batch", "length", 3072)},
        "biased = Add(x, bias)  y = Gelu(biased)",
        "y = com.microsoft.BiasGelu(x, bias)",
        {"bias": 3072},
    ),
    Subgraph(
        "residual-layernorm",
        "Residual with LayerNorm",
        {"x": ("batch", "length", 768), "residual": ("batch", "length", 768)},
        "sum = Add(x, residual)  y = LayerNormalization<epsilon = 1e-5>(sum, scale, bias)",
        "y = com.microsoft.SkipLayerNormalization<epsilon = 1e-5>(x, residual, scale, bias)",
        {"scale": 768, "bias": 768},
    ),
    Subgraph(
        "masked-softmax",
        "Masked softmax",
        {"x": ("batch", 12, "length", "length"), "mask": ("batch", 1, 1, "length")},
        """scale = Constant<value_float = 0.125>()
        scaled = Mul(x, scale)
        masked = Add(scaled, mask)
        y = Softmax<axis = -1>(masked)""",
    ),
    Subgraph(
        "rmsnorm-swiglu",
        "RMSNorm with SwiGLU",
        {"x": ("batch", "length", 2048), "up": ("batch", "length", 2048)},
        """two = Constant<value_float = 2.0>()
        one = Constant<value_float = 1.0>()
        epsilon = Constant<value_float = 1e-6>()
        last = Constant<value_ints = [-1]>()
        squares = Pow(x, two)
        mean = ReduceMean(squares, last)
        shifted = Add(mean, epsilon)
        root = Sqrt(shifted)
        inverse = Div(one, root)
        unit = Mul(x, inverse)
        gate = Mul(scale, unit)
        sigmoid = Sigmoid(gate)
        swish = Mul(gate, sigmoid)
        y = Mul(swish, up)""",
        """gate = SimplifiedLayerNormalization<epsilon = 1e-6, axis = -1>(x, scale)
        swish = com.microsoft.QuickGelu<alpha = 1.0>(gate)
        y = Mul(swish, up)""",
        {"scale": 2048},
    ),
)
