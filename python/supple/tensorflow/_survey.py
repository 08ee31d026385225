"""Which nodes of a body Supple takes, and in which cluster, as a trial translation of all of it shows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.cpp_shape_inference_pb2 import CppShapeInferenceResult
from tensorflow.python.ops.handle_data_util import set_handle_data

from supple._adapters.building import Dim, refuse_if
from supple._adapters.partition import Partition, Role
from supple._errors import Error
from supple._native import Graph, Size, Value
from supple.tensorflow._nodes import ARGUMENT, Body, Node, PartialShape, Tensor, partial_shape
from supple.tensorflow._rules import UndecidedError, find_rule
from supple.tensorflow._translation import Translation, is_internal, is_numeric
from supple.tensorflow._variables import ACCESSES

_FREE = ("Const", "BroadcastGradientArgs")
_AUXILIARY = (
    *ACCESSES,
    "Identity",
    "IdentityN",
    "NoOp",
    "Placeholder",
    "PlaceholderWithDefault",
)
# Their first input is their shape.
_RANDOM = (
    "RandomUniform",
    "RandomUniformInt",
    "RandomStandardNormal",
    "TruncatedNormal",
    "StatelessTruncatedNormalV2",
)


@dataclass(frozen=True)
class Form:
    """What is known of a tensor. Sizes that are known to be equal have one name."""

    shape: tuple[int | str, ...]
    elements: tuple[int | str, ...] | None = None


def _described(sizes: list[Dim]) -> tuple[int | str, ...]:
    return tuple(size if isinstance(size, int) else repr(size) for size in sizes)


class _Inference:
    """TensorFlow's own rules for shapes, for the nodes that Supple cannot build."""

    def __init__(self, forms: Mapping[Tensor, Form]) -> None:
        self._graph, self._forms = tf.Graph(), forms
        self._tensors: dict[Tensor, Any] = {}

    def shapes_of(self, node: Node) -> list[PartialShape]:
        if node.op == ARGUMENT:
            return [node.shape]
        with self._graph.as_default():
            try:
                inputs = list(map(self._tensor, node.inputs))
                outputs = self._graph.create_op(node.op, inputs, attrs=node.typed_attrs()).outputs
            except (ValueError, TypeError, tf.errors.OpError):
                return [None] * len(node.dtypes)
        self._tensors |= zip(node.outputs, outputs, strict=True)
        return [partial_shape(output.shape) for output in outputs]

    def _tensor(self, tensor: Tensor) -> Any:
        form, node = self._forms.get(tensor), tensor.node
        if form is None and tensor in self._tensors:
            return self._tensors[tensor]
        if node.op == "Const" and (form is None or form.elements is not None):
            return self._graph.create_op("Const", [], attrs=node.attrs).outputs[0]
        shape = form and [size if isinstance(size, int) else None for size in form.shape]
        if form and form.elements is not None and all(isinstance(one, int) for one in form.elements):
            return tf.reshape(tf.cast(tf.constant(form.elements, tf.int64), tensor.dtype), shape)
        stand_in = tf.compat.v1.placeholder(tensor.dtype.base_dtype, shape)
        if tensor.dtype == tf.resource and node.variable_dtype is not None:
            held = {
                "shape": tf.TensorShape(node.shape).as_proto(),
                "dtype": node.variable_dtype.as_datatype_enum,
            }
            set_handle_data(stand_in, CppShapeInferenceResult.HandleData(is_set=True, shape_and_type=[held]))
        return stand_in


class Survey(Partition[Node]):
    def __init__(self, body: Body, excluded: Mapping[Node, str], has_own_device: bool) -> None:
        """With `has_own_device`, clusters run where the user has said, not where TensorFlow would."""
        super().__init__(keeps_order=False)
        self.forms: dict[Tensor, Form] = {}
        """It lacks what is no tensor of numbers, or has an unknown rank."""
        self.undecided: set[Node] = set()
        """The compiled nodes that only a call lets Supple build."""
        self._excluded, self._translation = excluded, Translation(Graph())
        self._inference = _Inference(self.forms)
        self._prefers_gpu = not has_own_device and bool(tf.config.get_visible_devices("GPU"))
        self._depths: dict[Node, int] = {}
        for node in body.nodes:
            role = self._role(node)
            self.place(node, role, (operand for operand in node.operands if operand in self.roles))
            for tensor in node.outputs:
                if isinstance(value := self._translation.values.get(tensor), Value):
                    elements = self._translation.known.elements(value)
                    self.forms[tensor] = Form(
                        _described(value.shape), None if elements is None else _described(elements)
                    )

    def _role(self, node: Node) -> Role:
        is_free, is_conditional = node.op in _FREE and not node.controls, self._is_conditional(node)
        if node.op == ARGUMENT or node.op in _AUXILIARY:
            self._stand_in(node)
            return Role.GIVEN if node.op == ARGUMENT else Role.AUXILIARY
        try:
            refuse_if(is_conditional, "it is within TensorFlow 1's control flow")
            refuse_if(node in self._excluded and not is_free, self._excluded.get(node, ""))
            refuse_if(
                not is_free and self._is_elsewhere(node), "TensorFlow runs it on another device than the CPU"
            )
            self._build(node)
        except (Error, RuntimeError) as error:
            self._stand_in(node)
            if node.op == "Const":
                return Role.AUXILIARY
            self.reasons[node] = str(error)
            return Role.FALLBACK
        return Role.FREE if is_free else Role.COMPILED

    def _is_conditional(self, node: Node) -> bool:
        """Whether it may run never, or many times. A cluster cannot hold both such nodes and others."""
        depth = max((self._depths.get(operand, 0) for operand in node.operands), default=0)
        kind, sources = (
            node.op.removeprefix("Ref"),
            {tensor.node.op.removeprefix("Ref") for tensor in node.inputs},
        )
        opens = kind == "Enter" or (kind == "Switch" and "LoopCond" not in sources)
        closes = kind == "Exit" or (kind == "Merge" and "NextIteration" not in sources)
        self._depths[node] = max(depth + opens - closes, 0)
        return depth > 0 or opens

    def _is_elsewhere(self, node: Node) -> bool:
        device = tf.DeviceSpec.from_string(node.device)
        is_remote = device.job not in (None, "localhost")
        return is_remote or (self._prefers_gpu if device.device_type is None else device.device_type != "CPU")

    def _build(self, node: Node) -> None:
        values = self._translation.values
        try:
            if all(tensor in values for tensor in node.inputs):
                return self._translation.build(node)
        except UndecidedError:
            pass
        for inner in (node, *(one for body in node.bodies for one in body.walk() if one.op != ARGUMENT)):
            refuse_if(
                find_rule(inner.op) is None, f"Supple has no rule for {'it' if inner is node else inner.op}"
            )
        for tensor in (*node.inputs, *node.outputs):
            is_own = is_internal(tensor.dtype) and (
                tensor.node is node or self.roles[tensor.node] is Role.COMPILED
            )
            is_text = tensor.node.op == "Const" and (node.op == "Assert" or bool(node.bodies))
            refuse_if(
                not is_numeric(tensor.dtype) and not is_own and not is_text,
                f"it has a {tensor.dtype.name} tensor",
            )
        self.undecided.add(node)
        return self._stand_in(node)

    def _stand_in(self, node: Node) -> None:
        """Its outputs become inputs of the trial, as far as their ranks are known."""
        translation = self._translation
        for tensor, inferred in zip(node.outputs, self._inference.shapes_of(node), strict=True):
            name = f"n{len(self.roles)}_{tensor.position}"
            shape = (
                None
                if inferred is None
                else [
                    Size.symbol(f"{name}_{axis}") if size is None else size
                    for axis, size in enumerate(inferred)
                ]
            )
            if node.op in _RANDOM and isinstance(given := translation.values.get(node.inputs[0]), Value):
                shape = translation.known.elements(given) or shape
            translation.values.pop(tensor, None)
            if shape is not None and is_numeric(tensor.dtype):
                translation.values[tensor] = translation.graph.input(
                    name.encode(), tensor.dtype.base_dtype.name, shape, False
                )
