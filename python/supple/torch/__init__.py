"""Supple inside PyTorch: `torch.compile(backend="supple")`, `supple.optimize` and `supple.explain`."""

from supple.torch._backend import backend
from supple.torch._explain import explain
from supple.torch._optimize import OptimizedModule, optimize
from supple.torch._reports import ClusterReport, Explanation, Fallback

__all__ = ["ClusterReport", "Explanation", "Fallback", "OptimizedModule", "backend", "explain", "optimize"]
