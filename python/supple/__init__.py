"""Supple compiles a machine-learning model once into native code that runs at every input shape."""

from supple import _native
from supple._compile import Stats, compile, stats
from supple._errors import DeviceError, Error, InputError, ModelError, UnsupportedError
from supple._model import Model, TensorSpec
from supple._state import State

__version__: str = _native.version

__all__ = [
    "DeviceError",
    "Error",
    "InputError",
    "Model",
    "ModelError",
    "State",
    "Stats",
    "TensorSpec",
    "UnsupportedError",
    "__version__",
    "compile",
    "stats",
]
