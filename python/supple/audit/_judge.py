"""Decides whether an engine's results are right, and what kind of failure it is if not."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from supple import _native
from supple._names import encode
from supple._sources import origin_of
from supple.audit._cases import Array, Case

# PyTorch's own, relative and absolute. No peer is held to more than these.
_USUAL_TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
}


@dataclass(frozen=True)
class Failure:
    dtype: str
    shape: str
    kind: str
    """One of "missing op", "dtype", "precision", "crash" and "time-out"; or "error" until it is classed."""
    message: str


def oracle_of(
    model: bytes | str | os.PathLike[str],
    feeds: Mapping[str, Array],
    sizes: Mapping[str, int] | None = None,
    seed: int = 0,
) -> _native.Oracle:
    named = {encode(name, "an input's name"): array for name, array in feeds.items()}
    fixed = {encode(name, "a size's name"): size for name, size in (sizes or {}).items()}
    return _native.Oracle.of(origin_of(model).open(), named, fixed, seed)


class Judge:
    """The reference's results for one case."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._oracle = oracle_of(case.model, case.feeds or {})
        self._expected = self._oracle.outputs()

    def failure_of(self, results: Sequence[Array], *, is_lenient: bool = True) -> Failure | None:
        """With `is_lenient`, an element also passes within PyTorch's usual tolerance."""
        if len(results) != len(self._expected):
            return self._failure("precision", f"there are {len(results)} outputs, not {len(self._expected)}")
        doubtful, is_close = [], is_lenient
        for result, (_, dtype, expected) in zip(results, self._expected, strict=True):
            # Frameworks differ in the width of a position or a count.
            if result.dtype.name != dtype and not (result.dtype.kind in "iu" and expected.dtype.kind in "iu"):
                return self._failure("dtype", f"the result is {result.dtype.name}, not {dtype}")
            close = np.array(False)
            if is_lenient and result.shape == expected.shape:
                tolerances = _USUAL_TOLERANCES.get(dtype, (0, self._case.slack))
                close = np.isclose(result.astype(float), expected.astype(float), *tolerances, equal_nan=True)
                result = np.where(close, expected, result.astype(expected.dtype))
            is_close = is_close and bool(close.all())
            doubtful.append(result)
        if is_close or self._oracle.is_random():
            return None
        wrong = self._oracle.judge(doubtful)
        return self._failure("precision", wrong.decode(errors="replace")) if wrong else None

    def _failure(self, kind: str, message: str) -> Failure:
        return Failure(self._case.dtype, self._case.shape, kind, message)


def classed(failures: Sequence[Failure], cases: Sequence[Case]) -> list[Failure]:
    """An error in every case means a missing operator, and in every case of a dtype, a missing dtype."""
    refused = {(failure.dtype, failure.shape) for failure in failures if failure.kind == "error"}
    # An engine may do nothing for an empty tensor, and so seem to have a dtype that it lacks.
    served = {
        case.dtype for case in cases if (case.dtype, case.shape) not in refused and case.shape != "empty"
    }

    def kind_of(failure: Failure) -> str:
        if failure.kind != "error":
            return failure.kind
        return "crash" if failure.dtype in served else "dtype" if served else "missing op"

    return [Failure(each.dtype, each.shape, kind_of(each), each.message) for each in failures]
