"""Supple's C API over PyTorch's tensors, through ctypes, so that any version of Python will do."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

CUDA_MEMORY = 2 << 32


class Array(ctypes.Structure):
    """A `supple_tensor`."""

    _fields_ = (
        ("data", c_void_p),
        ("bytes", c_size_t),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * 64),
        ("strides", POINTER(c_int64)),
        ("device", c_int64),
        ("owner", c_void_p),
        ("reserved", c_int64 * 4),
    )

    @property
    def sizes(self) -> list[int]:
        return self.shape[: self.rank]


@lru_cache(None)
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(Path(__file__).with_name("libsupple_runtime.so")))
    loaded.supple_last_error.restype = loaded.supple_dtype_name.restype = c_char_p
    return loaded


@lru_cache(None)
def dtype_names() -> list[str]:
    """NumPy's names, by the numbers of the C API."""
    return [name.decode() for name in map(library().supple_dtype_name, range(256)) if name]


@lru_cache(None)
def _number_of(dtype: torch.dtype) -> int:
    return dtype_names().index(str(dtype).split(".")[1])


def _check(status: int) -> None:
    if status != 0:
        raise RuntimeError(library().supple_last_error().decode(errors="replace"))


def describe(array: Array, data: int, dtype: int, shape: Any) -> None:
    array.data, array.dtype, array.rank = data, dtype, len(shape)
    array.shape[: len(shape)] = shape


def _lend(array: Array, tensor: torch.Tensor) -> None:
    describe(array, tensor.data_ptr(), _number_of(tensor.dtype), tensor.shape)
    array.bytes = tensor.numel() * tensor.element_size()
    array.device = CUDA_MEMORY + tensor.device.index if tensor.is_cuda else 0


class Model:
    def __init__(self, file: bytes, device: str) -> None:
        self._file, self._handle = file, c_void_p()
        _check(
            library().supple_model_load_memory_on(
                device.encode(), file, c_size_t(len(file)), 0, 0, byref(self._handle)
            )
        )

    def __del__(self) -> None:
        library().supple_model_free(self._handle)

    def run(self, inputs: Any, output_count: int) -> list[tuple[list[int], bytes]]:
        """The shape and the bytes of each output."""
        outputs = (Array * output_count)()
        _check(
            library().supple_run(self._handle, inputs, c_size_t(len(inputs)), outputs, c_size_t(output_count))
        )
        results = [(output.sizes, ctypes.string_at(output.data, output.bytes)) for output in outputs]
        for output in outputs:
            library().supple_tensor_release(byref(output))
        return results

    def __call__(self, *tensors: torch.Tensor) -> torch.Tensor:
        """For a model with one float32 output. On CUDA it runs on PyTorch's stream."""
        inputs, output = (Array * len(tensors))(), Array()
        for place, tensor in enumerate(tensors):
            _lend(inputs[place], tensor)
        arguments = self._handle, inputs, c_size_t(len(tensors)), byref(output), c_size_t(1)
        _check(library().supple_output_shapes(*arguments))
        result = torch.empty(output.sizes, device=tensors[0].device)
        _lend(output, result)
        if result.is_cuda:
            _check(
                library().supple_run_on_stream(*arguments, c_void_p(torch.cuda.current_stream().cuda_stream))
            )
        else:
            _check(library().supple_run_into(*arguments))
        return result
