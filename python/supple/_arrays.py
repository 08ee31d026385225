"""Element types, and the slow path for arrays that the native module cannot borrow as they are."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from supple._errors import InputError


class ElementType(NamedTuple):
    onnx_name: str
    numpy_name: str


# By their numbers in `onnx.TensorProto`. From bfloat16 on, NumPy has them through ml_dtypes.
ELEMENT_TYPES = {
    1: ElementType("float", "float32"),
    2: ElementType("uint8", "uint8"),
    3: ElementType("int8", "int8"),
    4: ElementType("uint16", "uint16"),
    5: ElementType("int16", "int16"),
    6: ElementType("int32", "int32"),
    7: ElementType("int64", "int64"),
    9: ElementType("bool", "bool"),
    10: ElementType("float16", "float16"),
    11: ElementType("double", "float64"),
    12: ElementType("uint32", "uint32"),
    13: ElementType("uint64", "uint64"),
    16: ElementType("bfloat16", "bfloat16"),
    17: ElementType("float8e4m3fn", "float8_e4m3fn"),
    18: ElementType("float8e4m3fnuz", "float8_e4m3fnuz"),
    19: ElementType("float8e5m2", "float8_e5m2"),
    20: ElementType("float8e5m2fnuz", "float8_e5m2fnuz"),
    21: ElementType("uint4", "uint4"),
    22: ElementType("int4", "int4"),
    23: ElementType("float4e2m1", "float4_e2m1fn"),
    24: ElementType("float8e8m0", "float8_e8m0fnu"),
    25: ElementType("uint2", "uint2"),
    26: ElementType("int2", "int2"),
    27: ElementType("float6e2m3", "float6_e2m3fn"),
    28: ElementType("float6e3m2", "float6_e3m2fn"),
}
_NUMBERS = {element.numpy_name: number for number, element in ELEMENT_TYPES.items()}
_ML_DTYPES = {name for name, number in _NUMBERS.items() if number >= _NUMBERS["bfloat16"]}


def element_type_of(dtype: np.dtype[Any]) -> int:
    return _NUMBERS[dtype.name]


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name in _ML_DTYPES:
        import ml_dtypes  # Few models need it, so `import supple` does not pay for it.

        dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
        return dtype
    return np.dtype(name)


def to_lendable(value: Any, quoted_name: str) -> tuple[NDArray[Any], str]:
    """An array with the same bits that DLPack can describe, and the name of its real dtype."""
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
    elif hasattr(value, "__dlpack__"):
        try:
            array = np.from_dlpack(value)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"input {quoted_name} cannot be read through DLPack: {error}") from error
    else:
        raise InputError(f"input {quoted_name} must be an array, not {type(value).__name__}")

    name = array.dtype.name
    if name not in _NUMBERS:
        raise InputError(f"input {quoted_name} has type {array.dtype}, which no model takes")
    array = array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
    return (array.view(f"u{array.itemsize}") if name in _ML_DTYPES else array), name
