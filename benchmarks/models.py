"""Whole models against the peers: the main table, and that of neighbouring sizes and siblings."""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchmarks import engines, zoo
from benchmarks.machine import Limits, measure_limits
from benchmarks.part import Goal, Report, Settings, checked_calls, load_peers, reference_runner
from benchmarks.result import Result
from benchmarks.rows import ROWS, SIBLING_ROWS, Row
from benchmarks.table import conditions, results_table
from benchmarks.timing import take_turns
from benchmarks.work import WorkCounter


def _measure_model(
    model: str, rows: Sequence[Row], settings: Settings, limits: Limits | None, fixed_shapes: bool
) -> Iterator[Result]:
    """Loads each engine once for all of the model's rows, as a server would."""
    path = settings.model_path(model)
    runners = {"supple": engines.load_supple(path, settings.threads)} if "supple" in settings.engines else {}
    runners |= load_peers(model, path, settings)
    reference = reference_runner(path, runners, settings.threads)
    counter = WorkCounter(path) if limits else None

    for row in rows:
        feeds = zoo.make_feeds(model, row.sizes)
        floor = limits.floor_seconds(counter.count(feeds)) if limits and counter else None
        if fixed_shapes:
            runners["supple-fixed"] = engines.load_supple_fixed(path, settings.threads, feeds)
        calls = checked_calls(row.title, runners, feeds, reference(feeds))
        yield Result(row.title, take_turns(calls, settings.rounds) if calls else {}, floor)


def _goals(name: str, rows: Sequence[Row], results: Sequence[Result]) -> list[Goal]:
    ratios = {
        row: ratio for row, result in zip(rows, results, strict=True) if (ratio := result.speed_ratio())
    }
    if not ratios:
        return []
    goals = [
        Goal(
            f"{name}: geometric mean over the fastest peer", statistics.geometric_mean(ratios.values()), 1.25
        ),
        Goal(f"{name}: the worst row", min(ratios.values()), 0.95),
    ]
    if short := [ratio for row, ratio in ratios.items() if row.is_short_encoder]:
        goals.append(Goal(f"{name}: the worst encoder at 16 tokens or fewer", min(short), 1.5))
    return goals


def _measure(name: str, all_rows: Sequence[Row], settings: Settings, fixed_shapes: bool) -> Report:
    rows = [row for row in all_rows if settings.wants_row(row.key)]
    limits = measure_limits(settings.threads) if settings.floor else None
    results: list[Result] = []
    for model, own_rows in itertools.groupby(rows, key=lambda row: row.model):
        results += _measure_model(model, list(own_rows), settings, limits, fixed_shapes)
    text = f"{results_table(results)}\n\n{conditions(settings, limits)}"
    return Report(text, _goals(name, rows, results), charted=results)


def measure_speed(settings: Settings) -> Report:
    return _measure("Models", ROWS, settings, fixed_shapes="supple-fixed" in settings.engines)


def measure_siblings(settings: Settings) -> Report:
    return replace(_measure("Siblings", SIBLING_ROWS, settings, fixed_shapes=False), charted=())
