"""The modules of `onnxruntime.capi` that scripts import from."""

from supple.capi import onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
