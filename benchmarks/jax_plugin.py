"""The JAX plugin beside `jax.jit`. Importing this module imports JAX."""

import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import supple.jax

from benchmarks import jax_models
from benchmarks.document import markdown_table
from benchmarks.part import Report, Settings
from benchmarks.result import paired_ratio
from benchmarks.table import conditions, milliseconds
from benchmarks.timing import take_turns


def _rows(
    function: Callable[..., Any], shapes: Any, calls: dict[str, Sequence[Any]], rounds: int
) -> list[list[str]]:
    engines = {"Supple": supple.jax.jit(function, shapes, strict=True), "JAX": jax.jit(function)}
    rows = []
    for title, arguments in calls.items():
        print(f"Measuring {title}", file=sys.stderr)
        runs = {name: partial(_finished, engine, arguments) for name, engine in engines.items()}
        first, results = {}, {}
        for name, run in runs.items():
            start, results[name] = time.perf_counter(), jax.tree.leaves(run())[-1]
            first[name] = time.perf_counter() - start
        np.testing.assert_allclose(
            results["Supple"], results["JAX"], rtol=0, atol=1e-4 * abs(results["JAX"]).max()
        )
        seconds = take_turns(runs, rounds)
        times = [*map(statistics.median, seconds.values()), *first.values()]
        ratio = paired_ratio(seconds["JAX"], seconds["Supple"])
        rows.append([title, *map(milliseconds, times[:2]), f"{ratio:.2f}x", *map(milliseconds, times[2:])])
    return rows


def _finished(engine: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    return jax.block_until_ready(engine(*arguments))


def measure_jax(settings: Settings) -> Report:
    random, weights, state = np.random.default_rng(0), jax_models.encoder_weights(), jax_models.digit_state()
    requests = {
        f"BERT-sized encoder, {length} tokens": (
            weights,
            jax.device_put(random.integers(0, jax_models.VOCABULARY, (1, length))),
        )
        for length in (16, 64, 128)
    }
    batches = {
        f"784-128-10 with Adam, a step of {size}": (
            state,
            *jax.device_put((random.random((size, 784)), random.integers(0, 10, size))),
        )
        for size in (128, 32)
    }
    rows = _rows(jax_models.encoder, [None, "batch, length"], requests, settings.rounds)
    rows += _rows(jax_models.digit_step, [None, "n, 784", "n"], batches, settings.rounds)
    heading = ["ms", "Supple", "`jax.jit`", "speed", "Supple's first call", "`jax.jit`'s"]
    return Report(
        f"{markdown_table([heading, *rows])}\n\n{conditions(settings, peers=False)}\nJAX {jax.__version__}.",
        [],
    )
