"""The slow path for arrays that the native module cannot borrow as they are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from supple._errors import InputError

_DTYPES = {"bool", "float16", "bfloat16", "float32", "float64"} | {
    f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes  # Few models need it, so `import supple` does not pay for it.

        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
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
    if name not in _DTYPES:
        raise InputError(f"input {quoted_name} has type {array.dtype}, which no model takes")
    array = array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
    return (array.view(np.uint16) if name == "bfloat16" else array), name
