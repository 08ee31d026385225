"""A compiled kernel."""

import sys
from typing import Any

import numpy as np

from supple._engine import Engine
from supple._errors import InputError
from supple._model import Model
from supple._state import State


def _is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


class Kernel(Model):
    """A model that `supple.kernel` has compiled.

    Called on PyTorch's tensors it returns such tensors, and `torch.compile` traces it as one operator.
    """

    def __init__(self, engine: Engine, source: str) -> None:
        super().__init__(engine)
        self._source = source

    @property
    def source(self) -> str:
        """Its text."""
        return self._source

    def __call__(self, *inputs: Any, state: State | None = None) -> Any:
        if state is not None:
            return super().__call__(*inputs, state=state)
        if inputs and type(inputs[0]) is not np.ndarray and _is_tensor(inputs[0]):
            from supple._kernel_operator import call  # Only now, since it imports PyTorch.

            outputs = call(self, inputs)
        else:
            outputs = self._engine.run_in_order(inputs, None)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def onnx_node(self, inputs: list[str], outputs: list[str], name: str | None = None) -> Any:
        """An `onnx.NodeProto` that runs the kernel, for a model that imports version 1 of the domain "supple"."""
        if (len(inputs), len(outputs)) != (len(self.inputs), len(self.outputs)):
            raise InputError(f"the kernel has {len(self.inputs)} inputs and {len(self.outputs)} outputs")
        from onnx.helper import make_node

        return make_node("Kernel", inputs, outputs, name, domain="supple", source=self._source)

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self._engine, self._source)
