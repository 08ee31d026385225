"""The arguments of a training step."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from supple._engine import listed
from supple._errors import InputError
from supple._signature import TensorSpec


def in_order(given: Any, specs: Sequence[TensorSpec], kind: str) -> list[Any]:
    """From a dict by name, a tuple or list of arrays, or the only array."""
    if isinstance(given, dict) or (type(given) is not np.ndarray and isinstance(given, Mapping)):
        if len(given) == len(specs) and all(spec.name in given for spec in specs):
            return [given[spec.name] for spec in specs]
        problem = listed(given)
    else:
        is_many = isinstance(given, (tuple, list)) and (len(specs) != 1 or _holds_one_array(given))
        values = list(given) if is_many else [] if given is None else [given]
        if len(values) == len(specs):
            return values
        problem = f"{len(values)} arrays" if values else "none"
    raise InputError(
        f"the {kind} of a step are {listed(spec.name for spec in specs)}, but it was given {problem}"
    )


def _holds_one_array(values: Sequence[Any]) -> bool:
    return isinstance(values, tuple) and len(values) == 1 and hasattr(values[0], "__dlpack__")


def as_labels(value: Any, spec: TensorSpec) -> Any:
    """Labels may have any type of their kind, and floats may be given as integers."""
    if type(value) is np.ndarray and value.dtype == spec.dtype:
        return value
    if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] != 1:
        return value
    try:
        array, wanted = np.asarray(value), np.dtype(spec.dtype)
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"the labels are no array: {error}") from error
    # The types of ml_dtypes have the kind of raw bytes.
    if (
        array.size
        and array.dtype != wanted
        and array.dtype.kind not in ("biu" if wanted.kind in "biu" else "biuf")
    ):
        hint = ": for one-hot labels, use CrossEntropy(probabilities=True)" if array.dtype.kind == "f" else ""
        raise InputError(f"the labels must be {wanted}, not {array.dtype}{hint}")
    converted = array.astype(wanted)
    if wanted.kind in "biu" and not np.array_equal(converted, array):
        raise InputError(f"a label does not fit in {wanted}")
    return converted
