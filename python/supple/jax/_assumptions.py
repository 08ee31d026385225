"""What tracing assumes of symbolic sizes, beyond what the user has stated.

JAX answers `n == 1` with False, which is silently wrong for one size, and cannot tell that `table[:n]` has
`n` rows. Both kinds of question are noted here. The first becomes a guard; the second, if tracing fails over
it, a constraint.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from jax._src.export import shape_poly
from jax.errors import InconclusiveDimensionOperation
from jax.export import is_symbolic_dim

_Expression = shape_poly._DimExpr
_is_equal, _hash, _from_operation, _is_at_least = (
    _Expression.__eq__,
    _Expression.__hash__,
    _Expression._from_operation,
    shape_poly._geq_decision,
)


@dataclass
class Questions:
    nonzero: list[Any] = field(default_factory=list)
    """The differences of the sizes that the traced code took as unequal."""
    open_signs: list[tuple[str, Any]] = field(default_factory=list)
    """Differences whose sign JAX could not tell, each after the text by which an error would mention it."""


_questions: ContextVar[Questions | None] = ContextVar("questions", default=None)


# These parts of JAX are written as a user would write them, with sizes taken for numbers.
_NUMERIC = tuple(f"jax._src.{name}." for name in ("numpy", "scipy", "nn", "image", "third_party"))
# But for these, whose result is the same with either answer.
_INDIFFERENT = ("_einsum", "_index_to_gather", "take_along_axis", "_broadcast_arrays", "diagonal")


def _users_questions(also: tuple[str, ...] = ()) -> Questions | None:
    """None unless the caller's caller is being traced, and is the user's code or in one of those packages."""
    if (questions := _questions.get()) is None:
        return None
    frame: Any = sys._getframe(2)
    frame = frame.f_back if frame.f_code.co_name == "__ne__" else frame
    module = frame.f_globals.get("__name__", "")
    if module.startswith(also):
        return None if frame.f_code.co_name in _INDIFFERENT else questions
    return None if module.startswith(("jax.", "supple.")) else questions


def _noting_equal(size: Any, other: Any) -> bool:
    answer = bool(_is_equal(size, other))
    if not answer and (questions := _users_questions(_NUMERIC)):
        if isinstance(other, Real) and float(other).is_integer():
            questions.nonzero.append(size - int(float(other)))
        elif is_symbolic_dim(other) and other.scope is size.scope:
            questions.nonzero.append(size - other)
    return answer


def _noting_truth(size: Any) -> bool:
    if questions := _users_questions(_NUMERIC):
        questions.nonzero.append(size)
    return True


def _refusing_hash(size: Any) -> int:
    """A set or a dictionary would miss the key with no comparison."""
    if _users_questions():
        raise InconclusiveDimensionOperation(f"the size {size} serves as a key")
    return int(_hash(size))


def _noting_operation(operation: str, *operands: Any, scope: Any) -> Any:
    result = _from_operation(operation, *operands, scope=scope)
    if operation in ("min", "max") and (questions := _questions.get()):
        questions.open_signs.append((str(result), _slack(operation, *operands)))
    return result


def _slack(operation: str, first: Any, second: Any) -> Any:
    """A number goes first in a minimum, so that a size which equals a bound counts as within it."""
    return second - first if is_symbolic_dim(first) == (operation == "min") else first - second


def _noting_at_least(first: Any, second: Any, describe: Any) -> bool:
    try:
        return bool(_is_at_least(first, second, describe))
    except InconclusiveDimensionOperation:
        if questions := _questions.get():
            questions.open_signs.append((describe(), first - second))
        raise


@contextmanager
def noting_questions() -> Iterator[Questions]:
    _Expression.__eq__, _Expression._from_operation = _noting_equal, staticmethod(_noting_operation)
    _Expression.__bool__, _Expression.__hash__ = _noting_truth, _refusing_hash
    shape_poly._geq_decision = _noting_at_least
    token = _questions.set(questions := Questions())
    try:
        yield questions
    finally:
        _questions.reset(token)


def is_tracing() -> bool:
    return _questions.get() is not None
