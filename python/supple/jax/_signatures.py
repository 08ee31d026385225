"""The symbolic shapes of a function's arguments, and the calls that they admit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jax import export

from supple._errors import InputError
from supple.jax._sizes import evaluate, symbols_in

_BOUND = re.compile(r"\b([A-Za-z]\w*)\s*(<=|>=)\s*(\d+)")


@dataclass(frozen=True)
class Argument:
    """An array of one call."""

    name: str
    shape: tuple[int, ...]
    stated: str | None
    """Its item of `shapes=`."""


class Signature:
    def __init__(
        self, arguments: Sequence[Argument], texts: Sequence[str | None], constraints: Sequence[str]
    ) -> None:
        """An argument with no text keeps its sizes. Raises InputError if a text does not suit."""
        bounds = ["{} {} {}".format(*bound) for text in texts for bound in _BOUND.findall(text or "")]
        self.constraints = list(dict.fromkeys([*bounds, *constraints]))
        try:
            self._scope = export.SymbolicScope(self.constraints)
        except ValueError as error:
            raise InputError(f"the constraints cannot be used: {error}") from None
        self.shapes = list(map(self._parse, arguments, texts))
        self.symbols = sorted(set().union(*(symbols_in(size) for shape in self.shapes for size in shape)))

    def _parse(self, argument: Argument, text: str | None) -> tuple[Any, ...]:
        if text is None:
            return argument.shape
        plain = _BOUND.sub(r"\1", text)
        try:
            # Given the real sizes, JAX would compare them with its own message.
            like = argument.shape if re.search(r"\b_\b|\.\.\.", plain) else None
            return tuple(export.symbolic_shape(plain, scope=self._scope, like=like))
        except (ValueError, IndexError) as error:
            raise InputError(
                f"{argument.name} has the shape {argument.shape}, and shapes= says {text!r}: {error}"
            ) from None

    def solve(self, arguments: Sequence[Argument]) -> dict[str, int]:
        """The value of each symbol. Raises InputError if there are none that give these shapes."""
        sizes = []
        for argument, shape in zip(arguments, self.shapes, strict=True):
            if len(shape) != len(argument.shape):
                raise InputError(
                    f"{argument.name} has the shape {argument.shape}, but shapes= says {argument.stated!r}"
                )
            sizes += [(argument, axis, size) for axis, size in enumerate(shape)]
        values: dict[str, int] = {}
        for _ in self.symbols:
            for argument, axis, size in sizes:
                if len(unknown := symbols_in(size) - values.keys()) == 1:
                    at_0, at_1 = (evaluate(size, values | dict.fromkeys(unknown, one)) for one in (0, 1))
                    values |= (
                        dict.fromkeys(unknown, (argument.shape[axis] - at_0) // (at_1 - at_0))
                        if at_1 > at_0
                        else {}
                    )
        if unknown := set(self.symbols) - values.keys():
            raise InputError(f"no argument's shape tells the size {min(unknown)!r}")
        for argument, axis, size in sizes:
            if (expected := evaluate(size, values)) != argument.shape[axis]:
                meaning = f"{size} is {expected}" if symbols_in(size) else f"shapes= says {size}"
                raise InputError(
                    f"{argument.name}: dimension {axis} is {argument.shape[axis]}, but {meaning}"
                )
        return values

    def broken_constraint(self, values: dict[str, int]) -> str | None:
        for constraint in self.constraints:
            first, comparison, second = re.split("(<=|>=|==)", constraint, maxsplit=1)
            sides = export.symbolic_shape(f"{first}, {second}")
            if unknown := (symbols_in(sides[0]) | symbols_in(sides[1])) - values.keys():
                raise InputError(f"no argument's shape tells the size {min(unknown)!r}")
            a, b = (evaluate(side, values) for side in sides)
            if not {"<=": a <= b, ">=": a >= b, "==": a == b}[comparison]:
                return constraint
        return None


def opened_texts(calls: Sequence[Sequence[Argument]]) -> list[str | None]:
    """The texts of the last call's arguments. Where none is stated, a size that has changed gets a symbol.

    Sizes that have always been equal share one.
    """
    symbols: dict[tuple[int, ...], str] = {}

    def size_text(history: tuple[int, ...]) -> str:
        return (
            str(history[0]) if len(set(history)) == 1 else symbols.setdefault(history, f"size{len(symbols)}_")
        )

    return [
        same[-1].stated or ", ".join(map(size_text, zip(*(one.shape for one in same), strict=True))) or None
        for same in zip(*calls, strict=True)
    ]
