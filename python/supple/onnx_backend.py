"""Supple as an ONNX backend. The module and its class `Backend` each suit ONNX's `BackendTest`."""

import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend import base

from supple import _native
from supple._engine import listed
from supple._errors import DeviceError, InputError
from supple._providers import CPU_PROVIDER
from supple._session import InferenceSession
from supple._session_options import SessionOptions
from supple._sources import ModelLike


@lru_cache
def _outputs_type(names: tuple[str, ...]) -> Any:
    outputs: Any = base.namedtupledict("Outputs", names)
    outputs.__reduce__ = lambda self: (_outputs, (names, tuple(self)))
    return outputs


def _outputs(names: tuple[str, ...], values: Sequence[Any]) -> tuple[Any, ...]:
    outputs: tuple[Any, ...] = _outputs_type(names)(*values)
    return outputs


def _by_name(inputs: Any, names: Sequence[str]) -> dict[str, Any]:
    if not isinstance(inputs, Mapping):
        values = inputs if isinstance(inputs, list | tuple) else [inputs]
        if len(values) != len(names):
            raise InputError(f"the model takes {len(names)} inputs ({listed(names)}), not {len(values)}")
        inputs = dict(zip(names, values, strict=True))
    return {
        name: numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
        for name, value in inputs.items()
    }


def _declare(name: str, value: Any) -> onnx.ValueInfoProto:
    """An input that takes `value`, which is an array or a list of them."""
    is_sequence = isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value)
    array = np.asarray(next(iter(value), np.float32(0)) if is_sequence else value)
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    if is_sequence:
        return helper.make_tensor_sequence_value_info(name, element_type, None)
    return helper.make_tensor_value_info(name, element_type, array.shape)


class BackendRep(base.BackendRep):
    """A compiled model."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._input_names = [argument.name for argument in session.get_inputs()]
        self._output_names = tuple(argument.name for argument in session.get_outputs())

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list in the model's order, a dict, or an only input. Index the result by place or name."""
        return _outputs(self._output_names, self._session.run(None, _by_name(inputs, self._input_names)))


class Backend(base.Backend):
    """Keywords may be `threads`, and those that a session's provider takes, such as `precision`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0].upper() == "CPU" or _native.can_use(device.lower().encode())

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: ModelLike, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise DeviceError(
                f"the device {device!r} is not available: `supple devices` lists those that are"
            )
        if not device.upper().startswith("CPU"):
            kwargs["device"] = device.lower()
        options = SessionOptions(intra_op_num_threads=kwargs.get("threads") or 0)
        return BackendRep(InferenceSession(model, options, [(CPU_PROVIDER, kwargs)]))

    @classmethod
    def run_model(cls, model: ModelLike, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one node, in `opset_version` or else the newest, on a value for each input that it names."""
        feeds = _by_name(inputs, [name for name in node.input if name])
        graph = helper.make_graph(
            [node],
            "node",
            [_declare(name, value) for name, value in feeds.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        versions = {node.domain: 1, "": kwargs.get("opset_version", onnx.defs.onnx_opset_version())}
        opsets = [helper.make_opsetid(*entry) for entry in versions.items()]
        return cls.run_model(helper.make_model(graph, opset_imports=opsets), feeds, device, **kwargs)


supports_device = Backend.supports_device
is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node


class _BackendModule(ModuleType, Backend):
    """Makes the module itself an instance of `onnx.backend.base.Backend`."""


sys.modules[__name__].__class__ = _BackendModule
