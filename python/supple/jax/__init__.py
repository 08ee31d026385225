"""Supple inside JAX: `jit` compiles a function once for all sizes."""

from supple._adapters.reports import ClusterReport, Explanation, Fallback
from supple.jax._jit import Function, explain, jit

__all__ = ["ClusterReport", "Explanation", "Fallback", "Function", "explain", "jit"]
