"""The PyTorch plugin beside eager mode and Inductor. Importing this module imports PyTorch."""

import copy
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import nn

from benchmarks.document import markdown_table
from benchmarks.inductor import keep_freed_memory
from benchmarks.part import Goal, Report, Settings
from benchmarks.pytorch_models import NETWORKS, TRAINED, Inputs, Network
from benchmarks.result import paired_ratio
from benchmarks.table import conditions, milliseconds
from benchmarks.timing import take_turns

Step = Callable[[nn.Module, Inputs], torch.Tensor]
# A pool of compiler processes would keep running while the first rounds are timed.
_INDUCTOR = {"compile_threads": 1}


def _infer(module: nn.Module, inputs: Inputs) -> Any:
    with torch.no_grad():
        return module(**inputs)


def _train(module: nn.Module, inputs: Inputs) -> Any:
    module.zero_grad()
    loss = module(**inputs).logsumexp(-1).mean()
    loss.backward()
    return loss


def _measure(network: Network, step: Step, options: Mapping[str, dict[str, Any]], rounds: int) -> list[float]:
    """One row of the table: three times, and three ratios."""
    print(f"Measuring {network.title}", file=sys.stderr)
    torch._dynamo.reset()
    torch.manual_seed(0)
    module, inputs = network.build().train(step is _train), network.inputs(*network.typical)
    compiled = {
        name: torch.compile(copy.deepcopy(module), backend=name, options=own) for name, own in options.items()
    }
    calls, first, results = {}, {}, {}
    for name, each in [("eager", module), *compiled.items()]:
        calls[name], start = partial(step, each, inputs), time.perf_counter()
        torch.manual_seed(0)
        # Dynamo must know of Inductor's freezing too.
        with torch._inductor.config.patch(freezing=name == "inductor" and step is _infer):
            results[name] = calls[name]()
        first[name] = time.perf_counter() - start
    torch.testing.assert_close(
        results["supple"], results["eager"], rtol=0, atol=2e-4 * results["eager"].abs().max().item()
    )
    with torch.compiler.set_stance("fail_on_recompile"):
        seconds = take_turns(calls, rounds)
    medians = [statistics.median(seconds[name]) for name in ("supple", "eager", "inductor")]
    ratios = [paired_ratio(seconds[peer], seconds["supple"]) for peer in ("eager", "inductor")]
    return [*medians, *ratios, first["inductor"] / first["supple"]]


def _table(heading: str, rows: Mapping[str, list[float]]) -> tuple[str, list[float]]:
    means = [statistics.geometric_mean(column) for column in list(zip(*rows.values(), strict=True))[3:]]
    lines = [
        [heading, "Supple", "eager", "Inductor", "speed / eager", "speed / Inductor", "first call sooner by"]
    ]
    lines += [
        [title, *map(milliseconds, row[:3]), *(f"{x:.2f}x" for x in row[3:])] for title, row in rows.items()
    ]
    return markdown_table([*lines, ["geometric mean", "", "", "", *(f"{x:.2f}x" for x in means)]]), means


def measure_pytorch(settings: Settings) -> Report:
    keep_freed_memory()
    torch.set_num_threads(settings.threads)

    def rows(networks: Mapping[str, Network], step: Step, ours: dict[str, Any]) -> dict[str, list[float]]:
        options = {"supple": ours, "inductor": _INDUCTOR}
        return {
            "{}, {} x {}".format(network.title, *network.typical): _measure(
                network, step, options, settings.rounds
            )
            for network in networks.values()
        }

    with tempfile.TemporaryDirectory() as cold, mock.patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=cold):
        # Neither pays for the imports of the other.
        for backend in ("supple", "inductor"):
            torch.compile(torch.sin, backend=backend, options=_INDUCTOR if backend == "inductor" else {})(
                torch.ones(9)
            )
        inference, inferring = _table("Inference, ms", rows(NETWORKS, _infer, {"freeze": True}))
        training, trained = _table("Forward and backward, ms", rows(TRAINED, _train, {}))
    goals = [
        Goal("PyTorch inference over eager", inferring[0], 1.5),
        Goal("PyTorch inference over Inductor", inferring[1], 1.15),
        Goal("PyTorch training over eager", trained[0], 1.15),
        Goal("PyTorch training over Inductor", trained[1], 1),
        Goal("PyTorch's first call, sooner than Inductor's", inferring[2], 3),
    ]
    version = torch.__version__.partition("+")[0]
    return Report(
        f"{inference}\n\n{training}\n\n{conditions(settings, peers=False)}\nPyTorch {version}.", goals
    )
