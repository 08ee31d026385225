"""What an audit tries: rows of cases, each a model of one node and a call to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

REALISTIC = "realistic"


@dataclass(frozen=True)
class Case:
    dtype: str
    shape: str
    """The name of its sizes. Only the realistic ones are timed."""
    model: bytes | str
    """A serialised ONNX model, or the path of one. Cases that differ only in their sizes share it."""
    feeds: Mapping[str, Array] | None
    """None if the model can only be loaded, since nothing says what it should give."""
    operands: Sequence[Array] = ()
    """The feeds and the weights, as a framework's own function takes them."""
    entry: str | None = None
    """The name of the catalogue's entry, which has those functions."""
    slack: int = 0
    """How far an integer result may be off."""


@dataclass(frozen=True)
class Row:
    name: str
    family: str
    operator: str
    cases: Callable[[], list[Case]]
    is_timed: bool = True
    spelled_for: frozenset[str] = frozenset()
    """The frameworks that have a function for it. The other engines read its ONNX model."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """What the report should also say of it."""
