"""What a compiled model costs apart from its kernels: starting, each call, and weights that are mapped."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import onnx.parser

from benchmarks import engines, zoo
from benchmarks.document import markdown_table
from benchmarks.part import Goal, Report, Settings, checked_calls
from benchmarks.result import paired_ratio
from benchmarks.table import conditions, milliseconds
from benchmarks.timing import take_turns

Table = list[list[str]]

_EXECUTABLE = "Supple, an emitted executable"
_ORT_ALONE = "ORT, not counting the start of Python or any import"
_PYTHON_CALLS = 20_000
_ONE_OP = '<ir_version: 9, opset_import: ["" : 20]> relu (float[n] x) => (float[n] y) { y = Relu(x) }'
_MAPPED_CASES = [
    ("MiniLM-L6, 16 tokens", "minilm", zoo.Sizes(length=16)),
    ("BERT-base, 16 tokens", "bert-base", zoo.Sizes(length=16)),
    ("BERT-base, 128 tokens", "bert-base", zoo.Sizes(length=128)),
    ("ResNet-18", "resnet18", zoo.Sizes()),
]

# It prints the clock, which all processes share, before it loads the model and once it has the answer.
_SCRIPT = """
import sys, time, numpy, {package}
feeds = dict(numpy.load(sys.argv[2]))
loading = time.monotonic()
{call}
print(loading, time.monotonic())
"""
_ORT_CALL = """
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = {threads}
session = onnxruntime.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
session.run(None, feeds)
"""


def _in_turns(probes: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {title: [] for title in probes}
    for round_index in range(-1, rounds):
        for title in list(probes)[:: -1 if round_index % 2 else 1]:
            seconds[title].append(probes[title]())
    # The first round fills the page cache, and the compile cache.
    return {title: times[1:] for title, times in seconds.items()}


def _measure_starts(settings: Settings, folder: Path) -> tuple[Table, float]:
    import supple

    source, threads, inputs = settings.model_path("minilm"), settings.threads, folder / "inputs.npz"
    np.savez(inputs, **zoo.make_feeds("minilm", zoo.Sizes(length=16)))
    model = supple.compile(source)
    model.save(folder / "minilm.supple")
    model.save(folder / "minilm", emit="executable")
    environment = os.environ | {"SUPPLE_CACHE_DIR": str(folder), "SUPPLE_CACHE_LIMIT": "1G"}

    def executable() -> float:
        start = time.monotonic()
        subprocess.check_output([folder / "minilm", "--input", inputs, f"--threads={threads}"])
        return time.monotonic() - start

    def script(package: str, call: str, path: Path, from_start: bool = True) -> float:
        words = [sys.executable, "-c", _SCRIPT.format(package=package, call=call), str(path), str(inputs)]
        start = time.monotonic()
        loading, end = map(float, subprocess.check_output(words, env=environment).split())
        return end - (start if from_start else loading)

    def ours(function: str, path: Path, options: str = "") -> Callable[[], float]:
        call = f"model = supple.{function}(sys.argv[1], threads={threads}{options}); model.run(feeds)"
        return partial(script, "supple", call, path)

    def from_empty_cache() -> float:
        subprocess.check_output([sys.executable, "-m", "supple", "cache", "clear"], env=environment)
        return ours("compile", source)()

    theirs = partial(script, "onnxruntime", _ORT_CALL.format(threads=threads), source)
    probes = {
        _EXECUTABLE: executable,
        "Supple from Python, `load`": ours("load", folder / "minilm.supple"),
        "Supple from Python, `compile` from the cache": ours("compile", source),
        "Supple from Python, `compile` into an empty cache": from_empty_cache,
        "Supple from Python, `compile` with no cache": ours("compile", source, ", cache=False"),
        "ORT from Python": theirs,
        _ORT_ALONE: partial(theirs, from_start=False),
    }
    seconds = _in_turns(probes, settings.rounds)
    lines = [["From the start of a process to MiniLM's first answer", "ms"]]
    lines += [[title, milliseconds(statistics.median(times))] for title, times in seconds.items()]
    return lines, paired_ratio(seconds[_EXECUTABLE], seconds[_ORT_ALONE])


def _measure_calls(settings: Settings, folder: Path, prefix: Path) -> tuple[Table, float, float]:
    import onnxruntime
    import supple

    source = onnx.parser.parse_model(_ONE_OP).SerializeToString()
    model, session = supple.compile(source), onnxruntime.InferenceSession(source)
    model.save(folder / "relu.supple")
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lsupple_runtime"]
    program = folder / "call_overhead"
    subprocess.run(
        ["cc", "-O2", Path(__file__).with_name("call_overhead.c"), "-o", program, *flags], check=True
    )
    feeds = {"x": np.zeros(8, np.float32)}

    def from_c(position: int) -> float:
        return float(subprocess.check_output([program, folder / "relu.supple"]).split()[position])

    def from_python(call: Callable[[], object]) -> float:
        return timeit.timeit(call, number=_PYTHON_CALLS) / _PYTHON_CALLS

    probes = {
        "Supple from C, `supple_run_into`": partial(from_c, 0),
        "Supple from C, `supple_run` and its release": partial(from_c, 1),
        "Supple from Python": partial(from_python, partial(model.run, feeds)),
        "ORT from Python": partial(from_python, partial(session.run, None, feeds)),
    }
    micros = [1e6 * statistics.median(times) for times in _in_turns(probes, settings.rounds).values()]
    lines = [["One call of Relu on 8 elements", "µs"]]
    lines += [[title, f"{value:.2f}"] for title, value in zip(probes, micros, strict=True)]
    return lines, max(micros[:2]), micros[2]


def _measure_mapping(settings: Settings, folder: Path) -> Table:
    import supple

    lines = [["ms", "compiled in the process", "mapped from a file", "time, mapped / compiled"]]
    for title, name, sizes in _MAPPED_CASES:
        source, feeds = settings.model_path(name), zoo.make_feeds(name, sizes)
        model = supple.compile(source, threads=settings.threads)
        model.save(folder / "mapped.supple")
        runners = {
            "compiled": model.run,
            "mapped": supple.load(folder / "mapped.supple", threads=settings.threads).run,
        }
        expected = engines.load_onnxruntime(source, settings.threads)(feeds)
        seconds = take_turns(checked_calls(title, runners, feeds, expected), settings.rounds)
        medians = [milliseconds(statistics.median(times)) for times in seconds.values()]
        lines.append([title, *medians, f"{paired_ratio(seconds['mapped'], seconds['compiled']):.2f}x"])
    return lines


def measure_standalone(settings: Settings) -> Report:
    prefix = Path(subprocess.check_output([sys.executable, "-m", "supple", "--prefix"], text=True).strip())
    kilobytes = (prefix / "lib/libsupple_runtime.so").stat().st_size / 1e3
    with tempfile.TemporaryDirectory() as scratch:
        starts, share = _measure_starts(settings, Path(scratch))
        calls, from_c, from_python = _measure_calls(settings, Path(scratch), prefix)
        mapping = _measure_mapping(settings, Path(scratch))
    tables = "\n\n".join(map(markdown_table, [starts, calls, mapping]))
    goals = [
        Goal("An executable's first answer, over ORT's without Python", share, 0.25, at_most=True),
        Goal("A call from C", from_c, 2, "{:.2f} µs", at_most=True),
        Goal("A call from Python", from_python, 10, "{:.2f} µs", at_most=True),
        Goal("libsupple_runtime.so", kilobytes, 1000, "{:.0f} kB", at_most=True),
    ]
    return Report(
        f"{tables}\n\n{conditions(settings)}\nlibsupple_runtime.so takes {kilobytes:.0f} kB.", goals
    )
