"""A compiled cluster, and its calls on PyTorch's memory, threads and streams."""

import ctypes
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch.fx import Node
from torch.utils.dlpack import to_dlpack

from supple import _native
from supple._errors import InputError, UnsupportedError
from supple._forks import compiling
from supple._names import encode
from supple._options import Options
from supple.torch._translation import SCALAR_TYPES, Feed, Translation, permutation, traced


class CallError(InputError, IndexError, RuntimeError):
    """A program that was written for eager mode catches a bad index or divisor as one of the last two."""


@cache
def _openmp_functions() -> tuple[int, ...]:
    """Those of the OpenMP that PyTorch has loaded. Without one, Supple uses threads of its own."""
    try:
        library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"))
        functions = library.GOMP_parallel, library.omp_get_thread_num
    except (OSError, AttributeError):
        return ()
    return tuple(ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions)


def _converter(feed: Feed) -> Callable[[Any], torch.Tensor] | None:
    """What turns the value of a feed's node into the graph's input, unless it is that already."""
    if feed.is_size:
        axis = feed.axis
        return lambda x: torch.empty(
            (x if axis is None else x.shape[axis], 0), dtype=torch.bool, device="cpu"
        )
    if dtype := SCALAR_TYPES.get(type(traced(feed.node))):
        return lambda number: torch.scalar_tensor(number, dtype=dtype, device="cpu")
    if traced(feed.node).is_cuda:
        return (lambda x: x.permute(feed.order).contiguous()) if feed.order else torch.Tensor.contiguous
    return (lambda x: x.permute(feed.order)) if feed.order else None


def _gpu_of(nodes: Iterable[Node]) -> torch.device | None:
    """The GPU that runs a cluster with these inputs and outputs. Any of them may lie on the CPU too."""
    gpus = {traced(node).device for node in nodes if getattr(traced(node), "is_cuda", False)}
    if len(gpus) > 1:
        raise UnsupportedError("its tensors lie on several GPUs")
    return next(iter(gpus), None)


def compile_cluster(
    translation: Translation, outputs: Sequence[Node], options: Options
) -> Callable[..., Any]:
    """The function takes the values of the translation's feeds, and gives a list of new tensors."""
    layouts = [(traced(node).dtype, traced(node).device, permutation(traced(node))) for node in outputs]
    on_gpu = [traced(node).is_cuda for node in outputs]
    gpu = _gpu_of([*outputs, *(feed.node for feed in translation.feeds if not feed.is_size)])
    if gpu is not None:
        options = replace(options, device=str(gpu).encode())
    for node, (_, _, order) in zip(outputs, layouts, strict=True):
        value = translation.value_of(node)
        translation.graph.output(
            encode(node.name, "a name"), _native.ops.transpose(value, order) if order else value
        )
    with compiling():
        variant = _native.build_graph(translation.graph, options)
    converters = [
        (place, convert) for place, feed in enumerate(translation.feeds) if (convert := _converter(feed))
    ]
    openmp = _openmp_functions()

    def supple_cluster(*values: Any) -> list[torch.Tensor]:
        inputs, results = list(values), []
        for place, convert in converters:
            inputs[place] = convert(inputs[place])

        def allocate(shapes: list[list[int]]) -> list[int]:
            for shape, (dtype, device, order) in zip(shapes, layouts, strict=True):
                if order is None:
                    results.append(torch.empty(shape, dtype=dtype, device=device))
                else:
                    sizes = [shape[order.index(axis)] for axis in range(len(order))]
                    results.append(torch.empty_permuted(sizes, order, dtype=dtype, device=device))
            return [result.data_ptr() for result in results]

        threads = (*openmp, torch.get_num_threads()) if openmp else ()
        try:
            _native.run_lent(
                variant,
                list(map(to_dlpack, inputs)),
                allocate,
                threads,
                () if gpu is None else (torch.cuda.current_stream(gpu).cuda_stream, on_gpu),
            )
        except InputError as error:
            raise CallError(str(error)) from None
        return results

    return supple_cluster
