"""PyTorch, TensorFlow and JAX share a process with Supple, though each holds an LLVM of its own."""

import itertools
import subprocess
import sys
from pathlib import Path

import pytest
import supple

USES = """
import numpy as np, supple.jax, supple.tensorflow

x = np.linspace(-1, 1, 5, dtype=np.float32)
results = [
    supple.tensorflow.function(tensorflow.tanh, strict=True)(x),
    supple.jax.jit(jax.numpy.tanh, ["n"], strict=True)(x),
    torch.compile(torch.tanh, backend="supple")(torch.from_numpy(x)),
    tensorflow.function(tensorflow.tanh, jit_compile=True)(x),
    jax.jit(jax.numpy.tanh)(x),
]
for result in results:
    np.testing.assert_allclose(result, np.tanh(x), rtol=1e-6)
assert supple.stats()["compilations"] == 3
"""
QUICK = [("supple", "torch", "tensorflow", "jax"), ("jax", "tensorflow", "torch", "supple")]


@pytest.mark.parametrize(
    "order",
    [
        pytest.param(order, id=" ".join(order), marks=[] if order in QUICK else pytest.mark.slow)
        for order in itertools.permutations(QUICK[0])
    ],
)
def test_any_order_of_imports(order, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(supple.__file__).parents[1]))
    run = subprocess.run(
        [sys.executable, "-c", f"import {', '.join(order)}\n{USES}"], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
