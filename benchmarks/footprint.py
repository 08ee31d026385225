"""Measures compile time and memory, each in a fresh process. Needs Linux.

With no options but --parts, it also rewrites each table of docs/performance.md whose parts all ran.
"""

import argparse
import multiprocessing
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import ParamSpec, TypeVar

import numpy as np

from benchmarks import large_models, probes, zoo
from benchmarks.document import PERFORMANCE_PAGE, markdown_table, replace_section
from benchmarks.engines import TITLES
from benchmarks.machine import processor_name

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")
Figures = dict[str, str]

_ENGINES = ["supple", "ort"]
_LOADS = 5
_SHAPE_COUNTS = [100, 1_000, 5_000, 10_000]
_NODE_COUNTS = [12_500, 50_000]
_LARGEST_SHAPE = zoo.Sizes(batch=8, length=128)


def _in_fresh_process(
    probe: Callable[Parameters, Returned], *arguments: Parameters.args, **keywords: Parameters.kwargs
) -> Returned:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(probe, *arguments, **keywords).result()


def _megabytes(count: int) -> str:
    return f"{count / 1e6:,.0f} MB"


def _compile_times(engine: str, exporter: zoo.Exporter, threads: int) -> Figures:
    paths = [zoo.model_path(name, exporter) for name in ("bert-base", "bert-12-layers", "bert-24-layers")]
    # The best of several in a row: a virtual machine's first touch of memory can cost more than the load.
    base, shallow, deep = (
        min(_in_fresh_process(probes.load_seconds, engine, path, threads) for _ in range(_LOADS))
        for path in paths
    )
    return {
        "BERT-base: compile or load, no cache": f"{base:.2f} s",
        "Seeded BERT, 12 layers": f"{shallow:.2f} s",
        "Seeded BERT, 24 layers": f"{deep:.2f} s",
        "24 layers / 12 layers": f"{deep / shallow:.2f}x",
    }


def _peak_memory(engine: str, exporter: zoo.Exporter, threads: int) -> Figures:
    figures = {}
    for title, model, sizes in [
        ("BERT-base at 128 tokens", "bert-base", zoo.Sizes(length=128)),
        ("MiniLM-L6 at 16 x 64 tokens", "minilm", zoo.Sizes(batch=16, length=64, padded=True)),
        ("ResNet-50", "resnet50", zoo.Sizes()),
    ]:
        path, feeds = zoo.model_path(model, exporter), zoo.make_feeds(model, sizes)
        peak = _in_fresh_process(probes.peak_bytes, engine, path, threads, feeds)
        figures[f"Peak memory to load and run {title}"] = _megabytes(peak)
    return figures


def _memory_over_shapes(engine: str, exporter: zoo.Exporter, threads: int) -> Figures:
    path = zoo.model_path("bert-tiny", exporter)
    resident = _in_fresh_process(
        probes.resident_bytes_over_shapes, engine, path, threads, "bert-tiny", _LARGEST_SHAPE, _SHAPE_COUNTS
    )
    return {
        f"Memory of a 2-layer BERT after {count:,} random shapes": _megabytes(size)
        for count, size in zip(_SHAPE_COUNTS, resident, strict=True)
    }


def _large_models(engine: str, exporter: zoo.Exporter, threads: int) -> Figures:
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        path = large_models.write_heavy_model(Path(scratch), layers=40, width=4096)
        weights = (path.parent / "weights").stat().st_size
        peak = _in_fresh_process(
            probes.peak_bytes, engine, path, threads, {"x": np.ones((1, 4096), np.float32)}
        )
        figures[f"Peak memory over the weights, with {weights / 2**30:.1f} GiB of them"] = (
            f"{peak / weights:.2f}x"
        )
        for name, make in large_models.MANY_NODES.items():
            for nodes in _NODE_COUNTS:
                title = f"{name.capitalize()}, {nodes:,} nodes: time and peak memory"
                if engine != "supple":
                    figures[title] = "not measured"
                    continue
                path.write_bytes(make(nodes).SerializeToString())
                seconds, peak = _in_fresh_process(probes.load_seconds_and_peak, engine, path, threads)
                figures[title] = f"{seconds:.1f} s, {_megabytes(peak)}"
    return figures


_PARTS = {
    "compile": _compile_times,
    "peak": _peak_memory,
    "shapes": _memory_over_shapes,
    "large": _large_models,
}


# The parts and the notes of each table.
_SECTIONS = {
    "footprint": (
        ["compile", "peak", "shapes"],
        f"Times are the best of {_LOADS} fresh processes.\n"
        f"Random shapes go up to {_LARGEST_SHAPE.batch} x {_LARGEST_SHAPE.length} tokens.",
    ),
    "large": (["large"], "Each figure is from one fresh process."),
}


def _report(parts: Sequence[str], engines: Sequence[str], exporter: zoo.Exporter, threads: int) -> str:
    lines = [["", *(TITLES[engine] for engine in engines)]]
    for part in parts:
        print(f"Measuring: {part}", file=sys.stderr)
        columns = [_PARTS[part](engine, exporter, threads) for engine in engines]
        lines += [[title, *(column[title] for column in columns)] for title in columns[0]]
    return (
        f"{markdown_table(lines)}\n\n"
        f"{processor_name()}, {threads} threads.\n"
        "Memory is the resident set of the whole Python process, compilation included."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.footprint", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(_PARTS), default=list(_PARTS))
    parser.add_argument("--engines", nargs="+", choices=_ENGINES, default=_ENGINES)
    parser.add_argument("--exporter", choices=["torchscript", "dynamo"], default="torchscript")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    has_defaults = arguments == parser.parse_args(["--parts", *arguments.parts])
    for section, (own_parts, notes) in _SECTIONS.items():
        if not (parts := [part for part in own_parts if part in arguments.parts]):
            continue
        report = f"{_report(parts, arguments.engines, arguments.exporter, arguments.threads)}\n{notes}"
        print(report)
        if has_defaults and parts == own_parts:
            replace_section(section, report)
            print(f'Wrote "{section}" in {PERFORMANCE_PAGE}', file=sys.stderr)


if __name__ == "__main__":
    main()
