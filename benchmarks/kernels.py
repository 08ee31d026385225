"""Kernels in the kernel language, beside plain loops and Inductor. And what window fusion gains on CNNs."""

import statistics
import sys
import time
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

import numpy as np
import onnx.parser
import supple

from benchmarks import engines, zoo
from benchmarks.document import markdown_table
from benchmarks.kernel_cases import CASES, PLAIN_FLAGS, Case, make_inputs, plain_call
from benchmarks.part import Goal, Report, Settings, checked_calls
from benchmarks.result import paired_ratio
from benchmarks.table import conditions, milliseconds
from benchmarks.timing import Call, take_turns

_MATMUL = """<ir_version: 9, opset_import: ["" : 20]>
gemm (float[M, K] a, float[K, N] b) => (float[M, N] c) { c = MatMul(a, b) }"""
_CNNS = {"mobilenet-v2": "MobileNetV2", "resnet18": "ResNet-18"}
_LONG_KERNEL_STATEMENTS = 30


@dataclass(frozen=True)
class _Row:
    case: Case
    sizes: tuple[int, ...]
    seconds: dict[str, list[float]]

    def gain(self, peer: str) -> float | None:
        return paired_ratio(self.seconds[peer], self.seconds["supple"]) if peer in self.seconds else None


def _measure_case(case: Case, settings: Settings) -> list[_Row]:
    from benchmarks.kernel_formulas import inductor_call

    model = supple.kernel(case.path, threads=settings.threads)
    rows = []
    for sizes in case.sizes:
        print(f"Measuring {case.key} at {sizes}", file=sys.stderr)
        inputs = make_inputs(model, sizes)
        expected = model(*inputs)
        calls: dict[str, Call] = {
            "plain": plain_call(case, inputs, expected, sizes, settings.threads),
            "supple": partial(model, *inputs),
        }
        if settings.engines != ("supple",) and (call := inductor_call(case.key, inputs, settings.threads)):
            calls["inductor"] = call
        if case.key == "gemm":
            calls["model"] = partial(
                supple.compile(onnx.parser.parse_model(_MATMUL), threads=settings.threads), *inputs
            )
        for name, each in calls.items():
            np.testing.assert_allclose(
                np.asarray(each()), expected, atol=1e-4 * np.abs(expected).max(), err_msg=name
            )
        rows.append(_Row(case, tuple(sizes), take_turns(calls, settings.rounds)))
    return rows


def _gains(rows: list[_Row], peer: str) -> list[float]:
    return [gain for row in rows if (gain := row.gain(peer))]


def _table(rows: list[_Row]) -> str:
    lines = [["ms", "Supple", "plain loops", "Inductor", "speed / plain", "speed / Inductor"]]
    for row in rows:
        times = [row.seconds.get(name) for name in ("supple", "plain", "inductor")]
        lines.append(
            [
                f"{row.case.key} {', '.join(map(str, row.sizes))}",
                *(milliseconds(statistics.median(each)) if each else "" for each in times),
                *(f"{gain:.2f}x" if gain else "" for gain in (row.gain("plain"), row.gain("inductor"))),
            ]
        )
    return markdown_table(lines)


def _goals(rows: list[_Row]) -> list[Goal]:
    mean = statistics.geometric_mean
    others = [row for row in rows if not row.case.is_contraction]
    stencils = [row for row in rows if row.case.key.startswith("heat") and row.sizes == row.case.sizes[-1]]
    measures = [
        ("Kernels against plain loops", mean, _gains(rows, "plain"), 3),
        ("The same without the contractions", mean, _gains(others, "plain"), 1.5),
        ("Stencils larger than the cache, the lesser", min, _gains(stencils, "plain"), 2),
        ("The slowest kernel against plain loops", min, _gains(rows, "plain"), 0.95),
        ("Kernels against Inductor", mean, _gains(rows, "inductor"), 1.2),
        ("GEMM as a kernel against MatMul, the least", min, _gains(rows, "model"), 0.95),
    ]
    return [Goal(title, combine(gains), target) for title, combine, gains, target in measures if gains]


def _long_kernel_seconds(statements: int) -> float:
    """A chain of stencils in one loop over time, which is about the hardest for isl."""
    lines = [f"a{k}[i, j] = x[i, j] * {k}" for k in range(3)] + ["for t in 0..T {"]
    for k in range(statements - 4):
        new, old = f"a{(k + 1) % 3}", f"a{k % 3}"
        lines.append(
            f"{new}[i, j] = {old}[i - 1, j] + {old}[i, j + 1] * w[t]  where i in 1..H, j in 0..W - 1"
        )
    head = "def long(x: f32[H, W], w: f32[T]) -> (y: f32[H, W]) {"
    start = time.perf_counter()
    supple.kernel("\n".join([head, *lines, "}", "y[i, j] = a0[i, j]", "}"]), cache=False)
    return time.perf_counter() - start


def _window_gains(settings: Settings) -> tuple[str, Goal]:
    lines = [["ms", "fused", "`fuse_windows=False`", "gain in speed"]]
    gains = []
    for name in _CNNS:
        path = settings.model_path(name)
        runners = {
            "fused": engines.load_supple(path, settings.threads),
            "apart": engines.load_supple(path, settings.threads, fuse_windows=False),
        }
        reference = engines.load_onnxruntime(path, settings.threads)
        for batch in (1, 8):
            title, feeds = f"{_CNNS[name]}, batch {batch}", zoo.make_feeds(name, zoo.Sizes(batch=batch))
            seconds = take_turns(checked_calls(title, runners, feeds, reference(feeds)), settings.rounds)
            gains.append(paired_ratio(seconds["apart"], seconds["fused"]) - 1)
            lines.append(
                [
                    title,
                    *(milliseconds(statistics.median(each)) for each in seconds.values()),
                    f"{gains[-1]:.0%}",
                ]
            )
    return markdown_table(lines), Goal(
        "Window fusion's gain on MobileNetV2, batch 1", gains[0], 0.03, "{:.0%}"
    )


def measure_kernels(settings: Settings) -> Report:
    rows = [row for case in CASES if settings.wants_row(case.key) for row in _measure_case(case, settings)]
    text = (
        f"{_table(rows)}\n\n{conditions(settings, peers=False)}\n"
        f"Plain loops by `g++ {' '.join(PLAIN_FLAGS)}`; PyTorch {version('torch')}."
    )
    return Report(text, _goals(rows))


def measure_polyhedral(settings: Settings) -> Report:
    counts = [_LONG_KERNEL_STATEMENTS * factor for factor in (1, 2, 4)]
    seconds = [_long_kernel_seconds(count) for count in counts]
    table, goal = _window_gains(settings)
    times = ", ".join(
        f"{count} statements in {each:.1f} s" for count, each in zip(counts, seconds, strict=True)
    )
    text = f"{table}\n\n{conditions(settings, peers=False)}\nA chain of stencils compiles: {times}."
    return Report(
        text,
        [
            goal,
            Goal(f"Compiling a kernel of {counts[0]} statements", seconds[0], 3, "{:.1f} s", at_most=True),
        ],
    )
