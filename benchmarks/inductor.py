"""The subgraphs under `torch.compile`. Importing this module imports PyTorch."""

import ctypes
from collections.abc import Callable

import torch
from torch import Tensor
from torch._inductor.utils import run_and_get_code
from torch.nn import functional

from benchmarks.agreement import Outputs
from benchmarks.engines import Runner
from benchmarks.subgraph_models import Subgraph
from benchmarks.zoo import Feeds

# From malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def _bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return functional.gelu(x + bias)


def _residual_layer_norm(x: Tensor, residual: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x + residual, scale.shape, scale, bias, eps=1e-5)


def _masked_softmax(x: Tensor, mask: Tensor) -> Tensor:
    return torch.softmax(x * 0.125 + mask, dim=-1)


def _rms_norm_swiglu(x: Tensor, up: Tensor, scale: Tensor) -> Tensor:
    return functional.silu(functional.rms_norm(x, scale.shape, scale, eps=1e-6)) * up


_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "bias-gelu": _bias_gelu,
    "residual-layernorm": _residual_layer_norm,
    "masked-softmax": _masked_softmax,
    "rmsnorm-swiglu": _rms_norm_swiglu,
}


def keep_freed_memory() -> None:
    """PyTorch has no arena on a CPU, and would otherwise be timed faulting its outputs' pages in."""
    library = ctypes.CDLL(None)
    library.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    library.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def _tensors(arrays: Feeds) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def load_inductor(subgraph: Subgraph, threads: int) -> Runner:
    keep_freed_memory()
    torch.set_num_threads(threads)
    weights = _tensors(subgraph.weights())
    # A pool of compiler processes would start up while the first rounds are timed.
    options: dict[str, str | int | bool] = {"compile_threads": 1}
    function = torch.compile(_FUNCTIONS[subgraph.key], dynamic=False, fullgraph=True, options=options)
    _, sources = run_and_get_code(function, **_tensors(subgraph.feeds()), **weights)
    # When its probe of the C++ compiler fails, Inductor falls back on scalar code without a word.
    if not any("at::vec::Vectorized" in source for source in sources):
        raise RuntimeError(f"Inductor did not vectorise {subgraph.key}, so the comparison would not be fair")

    def run(feeds: Feeds) -> Outputs:
        return {"y": function(**_tensors(feeds), **weights).numpy()}

    return run
