"""The one standard for "the same answer", shared by the benchmark and the model tests."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Outputs = Mapping[str, NDArray[Any]]

TOLERANCE = 2e-4
"""As a share of the largest magnitude in the expected output."""


def disagreements(actual: Outputs, expected: Outputs) -> list[str]:
    """Describes each output that differs; empty when all agree."""
    if list(actual) != list(expected):
        return [f"the outputs are {list(actual)}, not {list(expected)}"]
    problems = []
    for name, wanted in expected.items():
        found = actual[name]
        if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
            problems.append(f'"{name}" is {found.dtype}{found.shape}, not {wanted.dtype}{wanted.shape}')
            continue
        error, largest = np.abs(found - wanted).max(initial=0), np.abs(wanted).max(initial=0)
        # Written so that a NaN fails.
        if not error <= TOLERANCE * largest:
            problems.append(f'"{name}" is off by {error:.3g}, and its largest value is {largest:.3g}')
    return problems
