"""The slow path for arrays that the native module cannot borrow as they are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from supple._errors import InputError

_NUMPY_DTYPES = {"bool", "float16", "float32", "float64"} | {
    f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}
_ML_DTYPES = {
    "bfloat16",
    "int4",
    "uint4",
    "int2",
    "uint2",
    "float4_e2m1fn",
    "float6_e2m3fn",
    "float6_e3m2fn",
} | {f"float8_{layout}" for layout in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")}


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
    if name not in _NUMPY_DTYPES and name not in _ML_DTYPES:
        raise InputError(f"input {quoted_name} has type {array.dtype}, which no model takes")
    array = array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
    return (array.view(f"u{array.itemsize}") if name in _ML_DTYPES else array), name
