"""How each of TensorFlow's ops is built from `ops`. With no rule, or if that refuses, it falls back."""

from supple.tensorflow._rules import (  # noqa: F401 (they register)
    branches,
    images,
    indexing,
    layers,
    lists,
    loops,
    movement,
    pointwise,
    random,
    reductions,
    shapes,
    spectra,
    systems,
)
from supple.tensorflow._rules.registry import Op, UndecidedError, find_rule

__all__ = ["Op", "UndecidedError", "find_rule"]
