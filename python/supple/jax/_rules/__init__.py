"""How each of JAX's primitives is built from `ops`. With no rule, or if that refuses, it falls back."""

from supple.jax._rules import control, indexing, layers, movement, pointwise, random, reductions  # noqa: F401 (they register)
from supple.jax._rules.registry import Op, find_rule

__all__ = ["Op", "find_rule"]
