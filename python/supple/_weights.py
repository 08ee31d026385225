"""The weights of a trainer."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from numpy.typing import NDArray

from supple import _native
from supple._engine import listed
from supple._errors import InputError
from supple._names import decode, encode, encode_all, quote

_MOST_LISTED = 20


def _matching(patterns: str | Sequence[str] | None, what: str, names: Sequence[str]) -> set[str]:
    found: set[str] = set()
    for pattern in map(decode, encode_all(patterns, what)):
        own = [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]
        if not own:
            shown = listed(names[:_MOST_LISTED]) + (", ..." if len(names) > _MOST_LISTED else "")
            raise InputError(f"{what}: no weight matches {quote(pattern)}; the model has {shown}")
        found.update(own)
    return found


def _warn_of_folding(merged: Sequence[str], trained: Sequence[str]) -> None:
    """PyTorch's newer exporter gives such names to what it has computed from parameters and constants."""
    if suspects := [*merged, *(name for name in trained if re.fullmatch(r"val_\d+", name))]:
        warnings.warn(
            f"an exporter seems to have folded or merged the weights, such as {quote(suspects[0])}, so "
            "they may train differently from the original's: export with optimize=False",
            stacklevel=4,
        )


def choose_weights(
    source: _native.Source, train: str | Sequence[str] | None, freeze: str | Sequence[str] | None
) -> list[bytes]:
    found = _native.find_weights(source)
    is_usual = {decode(name): flag for name, flag, _ in found}
    names = list(is_usual)
    # A pattern takes only what looks like a weight, and a whole name anything.
    named = set(map(decode, encode_all(train, "train")))
    chosen = _matching(train, "train", names) if train is not None else set(names)
    chosen -= _matching(freeze, "freeze", names)
    trained = [name for name in names if name in chosen and (is_usual[name] or name in named)]
    _warn_of_folding(
        [decode(name) for name, _, is_merged in found if is_merged and decode(name) in chosen], trained
    )
    return [encode(name, "a name") for name in trained]


class Weights(Mapping[str, NDArray[Any]]):
    """The weights that are trained, by name. Each is a copy, made when it is asked for."""

    def __init__(self, native: _native.Trainer) -> None:
        self._native = native
        self._names = {decode(name): name for name in native.weight_names()}

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._native.weight(self._names[name])

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<weights {listed(self._names)}>"
