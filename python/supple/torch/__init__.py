"""Supple inside PyTorch: `torch.compile(backend="supple")`, `supple.optimize` and `supple.explain`."""

from supple._adapters.reports import ClusterReport, Explanation, Fallback
from supple.torch._backend import backend
from supple.torch._explain import explain
from supple.torch._optimize import OptimizedModule, optimize

__all__ = ["ClusterReport", "Explanation", "Fallback", "OptimizedModule", "backend", "explain", "optimize"]
