"""How each ATen operator is built from `ops`. One that has no rule, or whose rule refuses, falls back."""

from supple.torch._rules import indexing, layers, movement, pointwise, reductions  # noqa: F401 (they register)
from supple.torch._rules.registry import PARTIAL_RULES, Op, dtype_name, find_rule

__all__ = ["PARTIAL_RULES", "Op", "dtype_name", "find_rule"]
