"""JAX's symbolic dimensions, as numbers or as Supple's sizes."""

import operator
from collections.abc import Callable, Mapping
from math import prod
from typing import Any, TypeAlias

from jax.export import is_symbolic_dim

from supple._adapters.building import Dim
from supple._native import Size

Symbols: TypeAlias = Mapping[str, Dim]

_OPERATIONS: dict[str, Callable[[Any, Any], Dim]] = {
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "min": Size.minimum,
    "max": Size.maximum,
}


def evaluate(size: Any, symbols: Symbols) -> Any:
    """An int, if the symbols are."""
    if not is_symbolic_dim(size):
        return operator.index(size)

    def factor(own: Any) -> Any:
        if own.var is not None:
            return symbols[own.var]
        return _OPERATIONS[own.operation](*(evaluate(operand, symbols) for operand in own.operands))

    return sum(
        times * prod(factor(own) for own, power in term._factors for _ in range(power))
        for term, times in size._sorted_terms
    )


def symbols_in(size: Any) -> set[str]:
    return set(size._get_vars()) if is_symbolic_dim(size) else set()
