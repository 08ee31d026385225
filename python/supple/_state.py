"""What a model carries from one call to the next."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from supple import _native
from supple._errors import InputError
from supple._names import encode

if TYPE_CHECKING:
    from supple._model import Model


def to_count(value: object, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 0 <= int(value) < 2**63:
        raise InputError(f"{what} must be an integer, 0 or more, not {value!r}")
    return int(value)


class State:
    """The caches of one sequence, or of one batch of them, from `Model.new_state`.

    A state serves one call at a time. Threads that share a model each take a state of their own.
    """

    def __init__(self, model: "Model", native: _native.State) -> None:
        self._model = model
        self._native = native

    @property
    def length(self) -> int:
        """How many positions the caches hold. It is 0 if no tensor grows."""
        return self._native.length()

    @property
    def capacity(self) -> int:
        """The length that the caches can reach before they must move."""
        return self._native.capacity()

    def reset(self) -> None:
        """Empties the state for a new sequence, of any batch size."""
        self._native.reset()

    def truncate(self, length: int) -> None:
        """Forgets all but the first `length` positions."""
        self._native.truncate(to_count(length, "length"))

    def select(self, rows: Iterable[int]) -> None:
        """Keeps these rows of the batch, in this order. A row may repeat, as in beam search."""
        try:
            given = list(rows)
        except TypeError as error:
            raise InputError(f"rows must be a sequence of integers, not {rows!r}") from error
        self._native.select([to_count(row, "a row") for row in given])

    def copy(self) -> "State":
        """An independent state with the same contents."""
        return State(self._model, self._native.copy())

    def keys(self) -> list[str]:
        """The names of the tensors, which are those of the inputs that they stand for."""
        return [spec.name for spec in self._model.state_inputs]

    def __getitem__(self, name: str) -> NDArray[Any]:
        """A copy of one tensor. `dict(state)` gives them all."""
        return self._native.read(encode(name, "a state tensor's name"))

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __copy__(self) -> "State":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "State":
        return self.copy()
