"""ONNX Runtime's wrapper of a value, and its way of binding values to a session's inputs and outputs."""

import ctypes
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from supple import _native
from supple._arrays import ELEMENT_TYPES, element_type_of, numpy_dtype
from supple._errors import DeviceError, InputError
from supple._names import quote

if TYPE_CHECKING:
    from supple._session import InferenceSession


def _expect_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise DeviceError(f'the device {quote(device_type)} is not available: only "cpu" is')


def _dtype(element_type: Any) -> np.dtype[Any]:
    """Takes one of ONNX's numbers, or anything that NumPy takes as a dtype."""
    try:
        number = element_type if isinstance(element_type, int) else element_type_of(np.dtype(element_type))
        return numpy_dtype(ELEMENT_TYPES[number].numpy_name)
    except (KeyError, TypeError) as error:
        raise InputError(f"{element_type!r} is not an element type that a model takes") from error


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> NDArray[Any]:
    dtype, count = _dtype(element_type), math.prod(shape)
    if min(shape, default=0) < 0 or (count and not address):
        raise InputError(f"there is no buffer of shape {list(shape)} at address {address}")
    if count == 0:
        return np.empty(shape, dtype)
    memory = (ctypes.c_byte * (count * dtype.itemsize)).from_address(address)
    return np.ctypeslib.as_array(memory).view(dtype).reshape(shape)


class OrtValue:
    """An array, a list of them, or None for an empty optional. It shares the array's memory."""

    def __init__(self, value: NDArray[Any] | list[NDArray[Any]] | None) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        _expect_cpu(device_type)
        return cls(np.asarray(numpy_obj, _dtype(np.asarray(numpy_obj).dtype), order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], onnx_element_type: int) -> "OrtValue":
        """Takes the array's bits as elements of another type of the same size."""
        dtype = _dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise InputError(f"elements of {data.dtype} cannot be read as {dtype}")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.zeros(shape, _dtype(element_type)), device_type)

    @classmethod
    def from_dlpack(cls, data: Any) -> "OrtValue":
        """It shares the memory, unless NumPy cannot take the dtype that way, as with bfloat16."""
        with suppress(AttributeError, BufferError, RuntimeError, TypeError):
            return cls.ortvalue_from_numpy(np.from_dlpack(data))
        return cls(_native.copy_array(data))

    def numpy(self) -> NDArray[Any]:
        if not isinstance(self._value, np.ndarray):
            raise InputError("the value is not a tensor")
        return self._value

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def element_type(self) -> int:
        """Its number in `onnx.TensorProto`."""
        tensor = self._value[0] if isinstance(self._value, list) and self._value else self.numpy()
        return element_type_of(tensor.dtype)

    def data_type(self) -> str:
        text = f"tensor({ELEMENT_TYPES[self.element_type()].onnx_name})"
        return f"seq({text})" if self.is_tensor_sequence() else text

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        target, given = self.numpy(), np.asarray(data)
        if (given.dtype, given.size) != (target.dtype, target.size):
            raise InputError(
                f"{given.dtype}{list(given.shape)} does not fit into {target.dtype}{list(target.shape)}"
            )
        target[...] = given.reshape(target.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()


class IOBinding:
    """The inputs and outputs for `run_with_iobinding`. Bound buffers are read and written on each run."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The caller keeps the memory at `buffer_ptr` alive."""
        _expect_cpu(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._buffers[name] = self._results[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run allocates the output."""
        _expect_cpu(device_type)
        if buffer_ptr is None:
            self._buffers[name], self._results[name] = None, OrtValue(None)
        elif element_type is None or shape is None:
            raise InputError("a buffer needs its element_type and its shape")
        else:
            self.bind_ortvalue_output(name, OrtValue(_array_at(buffer_ptr, element_type, shape)))

    def get_outputs(self) -> list[OrtValue]:
        """The outputs, in the order in which they were bound."""
        return list(self._results.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [value.numpy().copy() if value.is_tensor() else value._value for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Nothing is ever pending."""

    def synchronize_outputs(self) -> None:
        """Nothing is ever pending."""

    def _store(self, results: list[Any]) -> None:
        for (name, buffer), result in zip(self._buffers.items(), results, strict=True):
            if buffer is None:
                self._results[name] = OrtValue(result)
                continue
            try:
                if list(np.shape(result)) != buffer.shape():
                    raise InputError(
                        f"its shape is {list(np.shape(result))}, and its buffer's {buffer.shape()}"
                    )
                buffer.update_inplace(result)
            except InputError as error:
                raise InputError(f"output {quote(name)}: {error}") from None
