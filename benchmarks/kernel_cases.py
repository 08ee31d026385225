"""The kernels of examples/kernels, the sizes at which they are timed, and their plain loops."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import supple
from numpy.typing import NDArray

Array = NDArray[Any]
PLAIN_FLAGS = ("-O3", "-march=native", "-ffast-math", "-fopenmp")
_HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Case:
    key: str
    sizes: Sequence[Sequence[int]]
    """For each call, the sizes in the order in which the signature names them."""
    is_contraction: bool = False

    @property
    def path(self) -> Path:
        return _HERE.parent / "examples" / "kernels" / f"{self.key}.sk"


CASES = [
    Case("gemm", [(100, 100, 100), (384, 768, 768), (1000, 1000, 1000)], True),
    Case("batched", [(48, 64, 64, 64), (12, 384, 64, 384), (500, 26, 72, 26)], True),
    Case("transposed", [(100, 100, 100), (768, 384, 300), (600, 600, 600)], True),
    Case(
        "conv2d", [(1, 64, 58, 58, 64, 3, 3), (4, 128, 16, 16, 128, 3, 3), (1, 3, 228, 228, 32, 5, 5)], True
    ),
    Case(
        "grouped",
        [(1, 32, 4, 58, 58, 4, 3, 3), (4, 32, 8, 30, 30, 8, 3, 3), (2, 8, 32, 16, 16, 32, 3, 3)],
        True,
    ),
    Case("softmax", [(128, 128), (1536, 384), (64, 50257)]),
    Case("rms_norm", [(128, 768), (384, 1024), (4096, 4096)]),
    Case("distances", [(200, 16, 200), (1000, 128, 1000), (300, 784, 2000)], True),
    Case("blur", [(200, 300), (1080, 1920), (4000, 4000)]),
    Case("heat1d", [(4000, 1000), (200_000, 200), (16_000_000, 50)]),
    Case("heat2d", [(100, 100, 200), (1000, 1000, 50), (4000, 4000, 30)]),
    Case("recurrence", [(16, 1000), (200, 2000), (2000, 5000)]),
    Case("suffix_sums", [(1000, 64), (500, 1000), (2000, 5000)]),
    Case("edit_distance", [(200, 200), (1000, 1500), (4000, 4000)]),
]


def make_inputs(model: supple.Model, sizes: Sequence[int]) -> list[Array]:
    names = dict.fromkeys(size for spec in model.inputs for size in spec.shape)
    values = dict(zip(names, sizes, strict=True))
    random = np.random.default_rng(0)
    arrays = []
    for spec in model.inputs:
        shape = [values[size] for size in spec.shape]
        data = random.integers(0, 4, shape) if spec.dtype.kind == "i" else random.uniform(-1, 1, shape)
        arrays.append(_aligned(shape, spec.dtype))
        arrays[-1][...] = data
    return arrays


def _aligned(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """On a cache line, as PyTorch's tensors and Supple's results are."""
    size = int(np.prod(shape)) * dtype.itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


@cache
def _plain_library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        objects, library = Path(folder) / "plain.o", Path(folder) / "plain.so"
        subprocess.run(
            ["g++", "-std=c++20", *PLAIN_FLAGS, "-fPIC", "-c", _HERE / "plain_loops.cpp", "-o", objects],
            check=True,
        )
        # Linking with -ffast-math would flush subnormals to zero in the whole process.
        subprocess.run(["g++", "-shared", "-fopenmp", objects, "-o", library, "-lm"], check=True)
        return ctypes.CDLL(str(library))


def plain_call(
    case: Case, inputs: Sequence[Array], like: Array, sizes: Sequence[int], threads: int
) -> Callable[[], Array]:
    """It writes into the same memory on each call, so it pays for no allocation."""
    library = _plain_library()
    library.omp_set_num_threads(threads)
    output = _aligned(like.shape, like.dtype)
    arguments = [
        *(ctypes.c_void_p(array.ctypes.data) for array in (*inputs, output)),
        *map(ctypes.c_int64, sizes),
    ]
    function = getattr(library, case.key)

    def call() -> Array:
        function(*arguments)
        return output

    return call
