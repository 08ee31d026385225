"""A module for inference, traced ahead of its calls."""

import copy
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from supple._adapters.fallback import Settings
from supple._errors import InputError, UnsupportedError
from supple._options import check_options
from supple.torch._backend import read_settings
from supple.torch._lowering import lower
from supple.torch._tracing import Call, Tensors, describe, plain_inference

_MOST_TRACES = 64
_MOST_REMEMBERED_CALLS = 4096


def _small_sizes(tensors: Tensors) -> tuple[int, ...]:
    return tuple(min(size, 2) for x in tensors for size in x.shape)


class _Trace:
    def __init__(self, kind: object, call: Call, tensors: Tensors, settings: Settings) -> None:
        """`kind` is all that it assumes of a call but its sizes."""
        self.kind, self.call, self.program = kind, call, call.trace_widely(tensors)
        self._function = lower(self.program.module, settings, self.program.weights)
        self._storages = {x.untyped_storage().data_ptr() for x in self.program.weights.values()}
        self._agrees = {_small_sizes(tensors): True}

    def serves(self, tensors: Tensors) -> bool:
        if not self.program.admits(tensors):
            return False
        if (small := _small_sizes(tensors)) not in self._agrees:
            self._agrees[small] = self.call.agrees(self.program, tensors)
        return self._agrees[small]

    def run(self, tensors: Tensors) -> Any:
        results = self._function([*self.program.weights.values(), *tensors])
        own = [x.clone() if self._is_weight(x) else x for x in results]
        return pytree.tree_unflatten(own, self.program.output_tree)

    def _is_weight(self, x: object) -> bool:
        storage = x.untyped_storage() if isinstance(x, torch.Tensor) and x.layout == torch.strided else None
        return storage is not None and storage.data_ptr() in self._storages


def _frozen_copy(module: torch.nn.Module) -> torch.nn.Module:
    # PyTorch does not copy a tensor that was computed from parameters, as `weight_norm` keeps one.
    held = [x for part in module.modules() for x in vars(part).values() if isinstance(x, torch.Tensor)]
    return copy.deepcopy(module, {id(x): x.detach().clone() for x in held if not x.is_leaf}).eval()


class OptimizedModule(torch.nn.Module):  # type: ignore[misc]
    """From `supple.optimize`. A call that no trace serves, such as one with other keywords, makes another."""

    def __init__(
        self,
        module: torch.nn.Module,
        example: tuple[Sequence[Any], Mapping[str, Any]],
        options: Mapping[str, Any],
    ) -> None:
        super().__init__()
        self.training = False
        self._options, self._settings = options, read_settings(options, ["strict"])
        # In a tuple, so that it is no child, whose weights a caller could change in vain.
        self._frozen = (_frozen_copy(module),)
        self._example = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), example)
        self._traces: list[_Trace] = []
        self._chosen: dict[object, _Trace] = {}
        self._lock = threading.Lock()
        self(*self._example[0], **self._example[1])

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        leaves, tree = pytree.tree_flatten((arguments, keywords))
        # A trace's views assume row-major inputs.
        tensors = [x.contiguous() for x in leaves if isinstance(x, torch.Tensor)]
        if any(x.requires_grad for x in tensors) and torch.is_grad_enabled():
            raise InputError("an input needs a gradient, which only torch.compile gives: detach it")
        kind = tree, tuple(map(describe, leaves))
        key = kind, tuple(x.shape for x in tensors)
        with plain_inference():
            if (trace := self._chosen.get(key)) is None:
                trace = self._choose(key, Call(self._frozen[0], arguments, keywords), tensors)
            return trace.run(tensors)

    def save(
        self, path: str | os.PathLike[str], *, target: str | Sequence[str] = "host", **options: Any
    ) -> None:
        """Writes the trace of the example as `Model.save` does, whose options it takes, for these targets.

        Raises:
            UnsupportedError: Some operators need PyTorch. The message lists them.
        """
        trace = self._traces[0]
        with plain_inference():
            tensors = [x for x in pytree.tree_leaves(self._example) if isinstance(x, torch.Tensor)]
            conditions = trace.call.small_size_conditions(trace.program, tensors)
        keywords = {name: value for name, value in self._options.items() if name != "strict"}
        compiling = check_options(target=[target] if isinstance(target, str) else target, **keywords)
        trace.program.standalone(compiling, conditions).save(path, **options)

    def train(self, mode: bool = True) -> "OptimizedModule":
        if mode:
            raise UnsupportedError("an optimised module is frozen: train the original, with torch.compile")
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return OptimizedModule, (self._frozen[0], self._example, self._options)

    def _choose(self, key: tuple[object, object], call: Call, tensors: Tensors) -> _Trace:
        with self._lock:
            trace = next((one for one in self._traces if one.kind == key[0] and one.serves(tensors)), None)
            if trace is None:
                self._traces.append(trace := _Trace(key[0], call, tensors, self._settings))
            if len(self._traces) > _MOST_TRACES or len(self._chosen) >= _MOST_REMEMBERED_CALLS:
                del self._traces[1 : -_MOST_TRACES // 2]
                self._chosen.clear()
            self._chosen[key] = trace
            return trace


def optimize(module: torch.nn.Module, example_inputs: Any, **options: Any) -> OptimizedModule:
    """Compiles a copy of a module for inference, with its weights frozen and every size free that can be.

    Args:
        module: It must be one that `torch.export` can trace. The copy is in `eval` mode.
        example_inputs: A tensor, a tuple of arguments, or a dict of keywords.
        options: `strict`, `precision` and `winograd`, as for the backend.

    Raises:
        UnsupportedError: It branches on data, changes its own buffers, or with `strict` needs PyTorch.
    """
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"optimize takes an nn.Module, not {type(module).__name__}")
    if isinstance(example_inputs, Mapping):
        return OptimizedModule(module, ((), dict(example_inputs)), options)
    arguments = tuple(example_inputs) if isinstance(example_inputs, tuple | list) else (example_inputs,)
    return OptimizedModule(module, (arguments, {}), options)
