"""The benchmark's kernels in PyTorch, where it can express them. Importing this module imports PyTorch."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.inductor import keep_freed_memory
from benchmarks.kernel_cases import Array


def _grouped(x: Tensor, k: Tensor) -> Tensor:
    return functional.conv2d(x.flatten(1, 2), k.flatten(0, 1), groups=k.shape[0]).unflatten(1, k.shape[:2])


def _distances(x: Tensor, y: Tensor) -> Tensor:
    return (x[:, None] - y[None]).square().sum(-1).sqrt()


def _blur(x: Tensor) -> Tensor:
    across = (x[:, :-2] + x[:, 1:-1] + x[:, 2:]) / 3
    return (across[:-2] + across[1:-1] + across[2:]) / 3


def _heat1d_step(u: Tensor, source: Tensor) -> Tensor:
    return torch.cat([u[:1], (u[:-2] + u[1:-1] + u[2:]) / 3 + source, u[-1:]])


def _heat2d_step(u: Tensor, source: Tensor) -> Tensor:
    inner = (u[:-2, 1:-1] + u[1:-1, :-2] + u[1:-1, 1:-1] + u[1:-1, 2:] + u[2:, 1:-1]) * 0.2 + source
    return torch.cat([u[:1], torch.cat([u[1:-1, :1], inner, u[1:-1, -1:]], 1), u[-1:]])


_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "gemm": lambda a, b: a @ b,
    "batched": lambda a, b: a @ b,
    "transposed": lambda a, b: a.T @ b.T,
    "conv2d": lambda x, k: functional.conv2d(x, k),
    "grouped": _grouped,
    "softmax": lambda x: torch.softmax(x, -1),
    "rms_norm": lambda x, w: functional.rms_norm(x, w.shape, w, eps=1e-6),
    "distances": _distances,
    "blur": _blur,
}
# Inductor would unroll a loop over time, so it compiles one step, and Python repeats that.
_STEPS: dict[str, Callable[..., Tensor]] = {"heat1d": _heat1d_step, "heat2d": _heat2d_step}


def inductor_call(key: str, inputs: Sequence[Array], threads: int) -> Callable[[], Array] | None:
    """Compiled for these very sizes. None for a recurrence, which PyTorch has no formula for."""
    formula = _FORMULAS.get(key) or _STEPS.get(key)
    if formula is None:
        return None
    keep_freed_memory()
    torch.set_num_threads(threads)
    compiled = torch.compile(formula, dynamic=False, fullgraph=True, options={"compile_threads": 1})
    tensors = [torch.from_numpy(array) for array in inputs]
    if key in _FORMULAS:
        return lambda: compiled(*tensors).numpy()
    sources = [source.clone() for source in tensors[1]]

    def iterate() -> Array:
        u = tensors[0]
        for source in sources:
            u = compiled(u, source)
        return u.numpy()

    return iterate
