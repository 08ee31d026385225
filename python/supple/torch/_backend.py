"""The backend of `torch.compile`."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule

from supple._adapters import fallback
from supple._adapters.fallback import Settings
from supple.torch._decompositions import decompositions
from supple.torch._lowering import lower, placeholders_of

_COMPILE_KEYWORDS = ("precision", "winograd", "cublas")
# PyTorch's setting decides how many threads a call uses, and may rise after compilation.
_MOST_THREADS = 256


def read_settings(options: Mapping[str, Any], flags: Sequence[str]) -> Settings:
    settings = fallback.read_settings(options, flags, _COMPILE_KEYWORDS)
    return replace(settings, options=replace(settings.options, threads=_MOST_THREADS))


def _boxed(function: Callable[..., Any]) -> Callable[[list[Any]], Any]:
    """AOTAutograd passes the arguments as one list."""

    def call(arguments: list[Any]) -> Any:
        return function(arguments)

    call._boxed_call = True  # type: ignore[attr-defined]
    return call


def _compile(settings: Settings, module: GraphModule, _examples: Sequence[Any]) -> Callable[..., Any]:
    return _boxed(lower(module, settings))


def _compile_frozen(settings: Settings, module: GraphModule, _examples: Sequence[Any]) -> Callable[..., Any]:
    """Dynamo serves every instance of a class with one graph, so each set of weights gets its own code."""
    placeholders = placeholders_of(module)
    inputs = torch._guards.TracingContext.get().fw_metadata.input_info
    # The tokens of any effects come first.
    steady = [
        place for place, one in enumerate(inputs, len(placeholders) - len(inputs)) if not one.mutates_data
    ]
    functions: dict[tuple[int, ...], Callable[..., Any]] = {}

    def run(arguments: list[Any]) -> Any:
        weights = {
            place: arguments[place] for place in steady if type(arguments[place]) is torch.nn.Parameter
        }
        key = (*weights, *map(id, weights.values()))
        if key not in functions:
            functions[key] = lower(module, settings, {placeholders[place]: x for place, x in weights.items()})
            for weight in weights.values():
                weakref.finalize(weight, functions.pop, key, None)
        return functions[key](arguments)

    return _boxed(run)


def backend(
    module: GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compiles a graph that Dynamo has captured. `mode` is Inductor's, and changes nothing."""
    settings = read_settings(options or {}, ["strict", "freeze"])
    live = partial(_compile, settings)
    compiled: Callable[..., Any] = aot_autograd(
        fw_compiler=live,
        bw_compiler=live,
        inference_compiler=partial(_compile_frozen, settings) if (options or {}).get("freeze") else live,
        decompositions=decompositions(),
        partition_fn=min_cut_rematerialization_partition,
    )(module, examples)
    return compiled
