"""What the parts of the benchmark have in common."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from benchmarks import engines, zoo
from benchmarks.agreement import Outputs, disagreements
from benchmarks.fused import fused_model_path
from benchmarks.result import Result
from benchmarks.timing import Call

PUBLISHABLE_ROUNDS = 15


@dataclass(frozen=True)
class Settings:
    rounds: int = PUBLISHABLE_ROUNDS
    threads: int = 2
    rows: Sequence[str] = ("*",)
    """Names or globs."""
    engines: Sequence[str] = ("supple", "supple-fixed", *engines.PEERS)
    exporter: zoo.Exporter | None = None
    floor: bool = True

    def wants_row(self, key: str) -> bool:
        return any(fnmatch(key, pattern) for pattern in self.rows)

    def model_path(self, model: str) -> Path:
        """Falls back on the publisher's own file, and then on the model's first exporter."""
        exporters = zoo.MODELS[model].exporters
        preferred: list[zoo.Exporter | None] = [self.exporter, "published", *exporters]
        return zoo.model_path(model, next(name for name in preferred if name and name in exporters))


@dataclass(frozen=True)
class Goal:
    title: str
    measured: float
    target: float
    form: str = "{:.2f}x"
    at_most: bool = False

    def cells(self) -> list[str]:
        met = self.measured <= self.target if self.at_most else self.measured >= self.target
        target = f"{'at most' if self.at_most else 'at least'} {self.form.format(self.target)}"
        return [self.title, self.form.format(self.measured), target, "yes" if met else "no"]


@dataclass(frozen=True)
class Report:
    text: str
    """Markdown, for the part's section of docs/performance.md."""
    goals: Sequence[Goal]
    charted: Sequence[Result] = ()
    """The rows of the page's chart, for the part that draws it."""


def load_peers(model: str, path: Path, settings: Settings) -> dict[str, engines.Runner]:
    runners = {}
    if "ort" in settings.engines:
        runners["ort"] = engines.load_onnxruntime(path, settings.threads)
    if "ort-fused" in settings.engines and (fused := fused_model_path(model, path)):
        runners["ort-fused"] = engines.load_onnxruntime(fused, settings.threads)
    if "openvino" in settings.engines:
        runners["openvino"] = engines.load_openvino(path, settings.threads)
    return runners


def require_agreement(title: str, engine: str, actual: Outputs, expected: Outputs) -> None:
    if problems := disagreements(actual, expected):
        sys.exit(f"{title}: {engine} disagrees with ONNX Runtime: {'; '.join(problems)}")


def checked_calls(
    title: str, runners: Mapping[str, engines.Runner], feeds: zoo.Feeds, expected: Outputs
) -> dict[str, Call]:
    """A call of each runner on these feeds, once it has given the right answer."""
    print(f"Measuring {title}", file=sys.stderr)
    for engine, runner in runners.items():
        require_agreement(title, engine, runner(feeds), expected)
    return {engine: partial(runner, feeds) for engine, runner in runners.items()}


def reference_runner(path: Path, loaded: Mapping[str, engines.Runner], threads: int) -> engines.Runner:
    return loaded.get("ort") or engines.load_onnxruntime(path, threads)
