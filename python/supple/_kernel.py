"""A compiled kernel."""

import sys
from typing import Any

import numpy as np

from supple._engine import Engine
from supple._errors import InputError
from supple._lineage import Lineage
from supple._model import Model
from supple._signature import TensorSpec
from supple._sources import Origin, kernel_text
from supple._state import State


def _is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _with_numbers_as_arrays(value: Any, spec: TensorSpec) -> Any:
    """Python's numbers have no precision of their own. A fraction for an integer is left to be refused."""
    if not isinstance(value, int | float) or (
        isinstance(value, float) and np.dtype(spec.dtype).kind in "iub"
    ):
        return value
    try:
        return np.array(value, spec.dtype)
    except OverflowError:
        raise InputError(f'input "{spec.name}": {value} is no value of {spec.dtype}') from None


class Kernel(Model):
    """A model that `supple.kernel` has compiled.

    Called on PyTorch's tensors it returns such tensors, and `torch.compile` traces it as one operator.
    """

    def __init__(self, engine: Engine, source: str, keywords: dict[str, Any] | None = None) -> None:
        self._keywords = keywords or {}
        super().__init__(engine, Lineage(Origin(kernel_text(source), is_path=False), self._keywords))
        self._source = source
        self._takes_scalars = any(spec.shape == () for spec in self.inputs)

    @property
    def source(self) -> str:
        """Its text."""
        return self._source

    def __call__(self, *inputs: Any, state: State | None = None) -> Any:
        if state is not None:
            return super().__call__(*inputs, state=state)
        if self._takes_scalars and len(inputs) == len(self.inputs):
            inputs = tuple(map(_with_numbers_as_arrays, inputs, self.inputs))
        if inputs and type(inputs[0]) is not np.ndarray and _is_tensor(inputs[0]):
            from supple._kernel_operator import call  # Only now, since it imports PyTorch.

            outputs = call(self, inputs)
        else:
            outputs = self._engine.run_in_order(inputs, None)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def onnx_node(self, inputs: list[str], outputs: list[str], name: str | None = None) -> Any:
        """An `onnx.NodeProto` for the kernel. Its model must import version 1 of the domain "supple"."""
        if (len(inputs), len(outputs)) != (len(self.inputs), len(self.outputs)):
            raise InputError(f"the kernel has {len(self.inputs)} inputs and {len(self.outputs)} outputs")
        from onnx.helper import make_node

        return make_node("Kernel", inputs, outputs, name, domain="supple", source=self._source)

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self._engine, self._source, self._keywords)
