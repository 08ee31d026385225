"""The engines that Supple is timed beside. Each turns inputs into a call that waits for its result."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable
from typing import Any

import torch

from .layers import Jax
from .networks import Layers, Module

Engine = Callable[[list[torch.Tensor]], Callable[[], Any]]


def on_torch_tensors(function: Callable[..., torch.Tensor], device: str, dtype: torch.dtype) -> Engine:
    def prepare(inputs: list[torch.Tensor]) -> Callable[[], Any]:
        placed = [x.to(device, dtype if x.is_floating_point() else None) for x in inputs]

        def call() -> torch.Tensor:
            result = function(*placed)
            if result.is_cuda:
                torch.cuda.synchronize()
            return result

        return call

    return prepare


def _xla(module: Module) -> Engine:
    """XLA compiles anew for each shape."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    ops, weights = Jax(), [jax.numpy.asarray(x.cpu().numpy()) for x in module.weights]
    function = jax.jit(lambda given, *inputs: module.function(Layers(ops, given), *inputs))

    def prepare(inputs: list[torch.Tensor]) -> Callable[[], Any]:
        placed = [
            jax.numpy.asarray(x.numpy(), weights[0].dtype if weights and x.is_floating_point() else None)
            for x in inputs
        ]
        return lambda: function(weights, *placed).block_until_ready()

    return prepare


def peers_of(module: Module, device: str, dtype: torch.dtype) -> dict[str, Callable[[], Engine]]:
    """What makes each engine that is installed."""

    def compiled(**options: Any) -> Callable[[], Engine]:
        return lambda: on_torch_tensors(torch.compile(module, dynamic=True, **options), device, dtype)

    def tensorrt() -> Engine:
        importlib.import_module("torch_tensorrt")
        return compiled(backend="tensorrt", options={"enabled_precisions": {dtype}, "disable_tf32": True})()

    makers = {"eager": lambda: on_torch_tensors(module, device, dtype), "inductor": compiled()}
    if device == "cuda":
        makers["inductor-graphs"] = compiled(mode="reduce-overhead")
    if importlib.util.find_spec("jax"):
        makers["xla"] = lambda: _xla(module)
    if device == "cuda" and importlib.util.find_spec("torch_tensorrt"):
        makers["tensorrt"] = tensorrt
    return makers
