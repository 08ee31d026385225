"""Checks a network against eager PyTorch, and times it beside the peers at a stream of changing shapes."""

from __future__ import annotations

import copy
import lzma
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from .networks import NETWORKS, Module
from .peers import Engine, on_torch_tensors, peers_of
from .runtime import Model

FOLDER = Path(__file__).parent
# The greatest error, as a share of the greatest element of the result.
TOLERANCES = {"float32": 2e-4, "float16": 3e-2}
# Supple and Inductor both record a CUDA graph once a shape has come a few times.
WARM_PASSES = 3


def _seconds_of(calls: Sequence[Callable[[], Any]]) -> float:
    started = time.perf_counter()
    for call in calls:
        call()
    return time.perf_counter() - started


def _error_of(result: Any, expected: torch.Tensor) -> float:
    actual = result if isinstance(result, torch.Tensor) else torch.from_dlpack(result)
    return float((actual.to(expected) - expected).abs().max() / expected.abs().max())


def _measure(
    makers: dict[str, Callable[[], Engine]],
    engines: dict[str, Engine],
    stream: list[Any],
    expected: list[Any],
    passes: int,
) -> dict[str, Any]:
    """The engines take turns at whole passes over the stream. A peer that fails is reported and left out."""
    figures, calls = {}, {}
    for name, make in makers.items():
        try:
            started = time.perf_counter()
            engines[name] = engines.get(name) or make()
            own = [engines[name](inputs) for inputs in stream]
            errors = torch.tensor([_error_of(call(), expected[place]) for place, call in enumerate(own)])
            figures[name] = {
                "first_pass_seconds": time.perf_counter() - started,
                "error": float(errors.max()),
            }
            _seconds_of(own * min(WARM_PASSES, passes - 1))
            calls[name] = own
        except Exception as error:
            if name == "supple":
                raise
            figures[name] = {"failure": f"{type(error).__name__}: {error}"[:300]}
    turns = [{name: _seconds_of(own) for name, own in calls.items()} for _ in range(passes)]
    for name in calls:
        figures[name]["ms"] = 1000 * statistics.median(turn[name] for turn in turns) / len(stream)
    return figures


@torch.no_grad()
def measure(
    name: str, precision: str, device: str, peers: Sequence[str], is_rehearsal: bool
) -> Iterator[dict[str, Any]]:
    """A row for each stream. A rehearsal has two tiny shapes."""
    # Float32 means float32 for every engine.
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.compiler.reset()
    network, dtype = NETWORKS[name], getattr(torch, precision)
    place = "cuda" if device.startswith("cuda") else "cpu"
    exact = Module(network).to(place)
    file = lzma.decompress((FOLDER / f"{name}.{precision}.xz").read_bytes())
    makers = {"supple": lambda: on_torch_tensors(Model(file, device), place, torch.float32)}
    makers.update(
        pair for pair in peers_of(copy.deepcopy(exact).to(dtype), place, dtype).items() if pair[0] in peers
    )
    engines: dict[str, Engine] = {}
    rehearsal = {"rehearsal": [(1, network.least_length + 8), (2, network.least_length)]}
    for title, shapes in (rehearsal if is_rehearsal else network.streams).items():
        stream = [network.inputs(*shape) for shape in shapes]
        expected = [exact(*(x.to(place) for x in inputs)) for inputs in stream]
        figures = _measure(makers, engines, stream, expected, 1 if is_rehearsal else 9)
        agrees = figures["supple"]["error"] <= TOLERANCES[precision]
        yield {"network": name, "precision": precision, "stream": title, "agrees": agrees, "engines": figures}


def text_of(row: dict[str, Any]) -> str:
    lines = [
        f"{row['network']}, {row['precision']}, {row['stream']}{'' if row['agrees'] else ': WRONG RESULTS'}"
    ]
    for name, figures in row["engines"].items():
        if "failure" in figures:
            lines.append(f"  {name:16} failed: {figures['failure']}")
            continue
        ratio = figures["ms"] / row["engines"]["supple"]["ms"]
        lines.append(
            f"  {name:16}{figures['ms']:10.3f} ms  {ratio:6.2f}x Supple's time"
            f"  first pass {figures['first_pass_seconds']:6.1f} s  error {figures['error']:.1e}"
        )
    return "\n".join(lines)
