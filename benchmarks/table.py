"""The benchmark's results as text."""

import statistics
from collections.abc import Sequence
from importlib.metadata import version

from benchmarks.document import markdown_table
from benchmarks.engines import TITLES
from benchmarks.machine import Limits, processor_name
from benchmarks.part import Settings
from benchmarks.result import Result


def results_table(results: Sequence[Result]) -> str:
    """Columns that no row has a value for are left out."""
    times = {title: [result.median_seconds(engine) for result in results] for engine, title in TITLES.items()}
    times["floor"] = [result.floor_seconds for result in results]
    ratios = {
        "speed / fastest peer": [result.speed_ratio("supple") for result in results],
        "time / floor": [result.over_floor() for result in results],
        "time, dynamic / fixed": [result.dynamic_over_fixed() for result in results],
    }

    columns = [["ms", *(result.title for result in results), "geometric mean"]]
    for title, values in times.items():
        if any(values):
            columns.append([title, *(milliseconds(value) if value else "" for value in values), ""])
    for title, values in ratios.items():
        if known := [value for value in values if value]:
            with_mean = [*values, statistics.geometric_mean(known)]
            columns.append([title, *(f"{value:.2f}x" if value else "" for value in with_mean)])
    lines = list(zip(*columns, strict=True))
    if len(results) == 1:
        del lines[-1]
    return markdown_table([line for line in lines if any(line[1:])])


def conditions(
    settings: Settings, limits: Limits | None = None, peers: bool = True, precision: str = "float32"
) -> str:
    text = (
        f"{processor_name()}, {settings.threads} threads, {precision}, "
        f"medians of {settings.rounds} interleaved rounds."
    )
    if peers:
        text += f"\nONNX Runtime (ORT) {version('onnxruntime')}, OpenVINO {version('openvino')}."
    if limits:
        text += (
            f"\nMeasured limits: {limits.operations_per_second / 1e9:.0f} GFLOP/s in multiply-adds, "
            f"{limits.bytes_per_second[-1] / 1e9:.0f} GB/s from memory, "
            f"up to {max(limits.bytes_per_second) / 1e9:.0f} GB/s from cache."
        )
    return text


def milliseconds(seconds: float) -> str:
    decimals = 3 if seconds < 0.001 else 2 if seconds < 0.01 else 1 if seconds < 0.1 else 0
    return f"{1e3 * seconds:.{decimals}f}"
