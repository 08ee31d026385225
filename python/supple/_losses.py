"""The losses that a trainer can minimise."""

import re
from dataclasses import dataclass
from enum import IntEnum
from numbers import Integral
from typing import TypeAlias

from supple._errors import InputError
from supple._kernel import Kernel
from supple._names import encode
from supple._optimizers import to_number
from supple._sources import kernel_text


@dataclass(frozen=True)
class CrossEntropy:
    """The cross-entropy of logits, with other settings than those of `loss="cross_entropy"`.

    Attributes:
        class_axis: By default 1; or the last axis, if its size is fixed and that of axis 1 is not.
        ignore_index: A label that counts for nothing.
        label_smoothing: The share of each label that is spread over all the classes.
        probabilities: Whether the labels are a probability for each class, and not the number of one.
    """

    class_axis: int | None = None
    ignore_index: int = -100
    label_smoothing: float = 0
    probabilities: bool = False


Loss: TypeAlias = str | CrossEntropy | Kernel | None


class Kind(IntEnum):
    SQUARED_ERROR = 0
    CROSS_ENTROPY = 1
    KERNEL = 2
    OUTPUT = 3


@dataclass(frozen=True)
class LossOptions:
    """As `Loss` in src/training/losses.h."""

    kind: int
    output: bytes | None
    kernel: bytes = b""
    class_axis: int | None = None
    ignore_index: int = -100
    label_smoothing: float = 0.0
    probabilities: bool = False


def to_integer(value: object, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not -(2**62) < int(value) < 2**62:
        raise InputError(f"{what} must be an integer, not {value!r}")
    return int(value)


def check_loss(loss: object, output: object) -> LossOptions:
    name = None if output is None else encode(output, "output")
    if isinstance(loss, str) and loss in ("mse", "cross_entropy"):
        return LossOptions(int(Kind.SQUARED_ERROR if loss == "mse" else Kind.CROSS_ENTROPY), name)
    if isinstance(loss, Kernel) or (isinstance(loss, str) and re.search(r"\bdef\s", loss)):
        return LossOptions(
            int(Kind.KERNEL), name, kernel_text(loss if isinstance(loss, str) else loss.source)
        )
    if loss is None:
        return LossOptions(int(Kind.OUTPUT), name)
    if not isinstance(loss, CrossEntropy):
        raise InputError(
            f'loss must be "mse", "cross_entropy", a CrossEntropy, a kernel or None, not {loss!r}'
        )
    return LossOptions(
        int(Kind.CROSS_ENTROPY),
        name,
        class_axis=None if loss.class_axis is None else to_integer(loss.class_axis, "class_axis"),
        ignore_index=to_integer(loss.ignore_index, "ignore_index"),
        label_smoothing=to_number(loss.label_smoothing, "label_smoothing", 1),
        probabilities=bool(loss.probabilities),
    )
