"""What a model takes and gives."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from supple._arrays import ELEMENT_TYPES, numpy_dtype
from supple._names import decode

# As in src/abi/forms.h. The others are sequences.
_NONE_FORM, _TENSOR_FORM = 0, 1


@dataclass(frozen=True)
class TensorSpec:
    """An input or an output. Each size is a number, or the text of a symbolic one.

    The shape is None where only a call can tell the rank, and so is the dtype of such an output if the model
    does not declare it. A sequence is a list of arrays, and an optional may be None.
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str, ...] | None
    is_sequence: bool = False
    is_optional: bool = False

    def __str__(self) -> str:
        sizes = "..." if self.shape is None else ", ".join(map(str, self.shape))
        text = f"{'?' if self.dtype is None else self.dtype}[{sizes}]"
        text = f"list[{text}]" if self.is_sequence else text
        return f"{self.name}: {text}{' | None' if self.is_optional else ''}"


def _sizes(shape: Iterable[int | bytes]) -> tuple[int | str, ...]:
    return tuple(decode(size) if isinstance(size, bytes) else size for size in shape)


def compiled_specs(fields: Iterable[tuple[bytes, str, list[int | bytes]]]) -> tuple[TensorSpec, ...]:
    return tuple(TensorSpec(decode(name), numpy_dtype(dtype), _sizes(shape)) for name, dtype, shape in fields)


def result_specs(
    results: Iterable[tuple[bytes, int, int]], tensors: tuple[TensorSpec, ...]
) -> tuple[TensorSpec, ...]:
    """A model's outputs, from the tensors of its code and the name, form and count of each output."""
    specs = []
    for name, form, count in results:
        own, tensors = tensors[:count], tensors[count:]
        dtype = own[0].dtype if own else None
        is_none = form == _NONE_FORM
        specs.append(
            own[0] if form == _TENSOR_FORM else TensorSpec(decode(name), dtype, None, not is_none, is_none)
        )
    return tuple(specs)


class Declaration(NamedTuple):
    """An input or an output as the file states it. A dimension with no size or name is empty."""

    name: bytes
    element_type: int
    shape: list[int | bytes] | None
    is_sequence: bool
    is_optional: bool

    def spec(self) -> TensorSpec:
        element = ELEMENT_TYPES.get(self.element_type)
        return TensorSpec(
            decode(self.name),
            numpy_dtype(element.numpy_name) if element else None,
            None if self.shape is None else _sizes(size if size != b"" else b"?" for size in self.shape),
            self.is_sequence,
            self.is_optional,
        )
