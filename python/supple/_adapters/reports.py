"""What was compiled, and what fell back."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from supple._counters import count_fallbacks


@dataclass(frozen=True)
class Fallback:
    """A node that the framework runs."""

    operator: str
    reason: str
    source: str
    """The line of code or the node that it came from, or "" if the framework does not tell."""

    def __str__(self) -> str:
        return f"{self.operator}: {self.reason}" + (f"\n    at {self.source}" if self.source else "")


@dataclass(frozen=True)
class ClusterReport:
    """Nodes that run as one compiled program."""

    operators: tuple[str, ...]

    def __str__(self) -> str:
        return ", ".join(f"{count} {name}" for name, count in Counter(self.operators).most_common())


@dataclass
class Explanation:
    graph_count: int = 0
    """Forward and backward. In PyTorch, each break in Dynamo's tracing makes more."""
    clusters: list[ClusterReport] = field(default_factory=list)
    fallbacks: list[Fallback] = field(default_factory=list)

    @property
    def compiled_share(self) -> float:
        """Of the operators that do any work: views and arithmetic on sizes count for neither side."""
        compiled = sum(len(cluster.operators) for cluster in self.clusters)
        return compiled / (compiled + len(self.fallbacks)) if self.fallbacks else 1.0

    def __str__(self) -> str:
        lines = [f"Graphs: {self.graph_count}. Compiled: {self.compiled_share:.1%} of the operators."]
        lines += [f"Cluster {number}: {cluster}" for number, cluster in enumerate(self.clusters)]
        lines += [f"Falls back, {count} of {fallback}" for fallback, count in Counter(self.fallbacks).items()]
        return "\n".join(lines)


_listener: ContextVar[Explanation | None] = ContextVar("listener", default=None)


def report(clusters: list[ClusterReport], fallbacks: list[Fallback]) -> None:
    count_fallbacks(fallback.operator for fallback in fallbacks)
    if explanation := _listener.get():
        explanation.graph_count += 1
        explanation.clusters += clusters
        explanation.fallbacks += fallbacks


@contextmanager
def listening() -> Iterator[Explanation]:
    """Gathers what this thread compiles."""
    explanation = Explanation()
    token = _listener.set(explanation)
    try:
        yield explanation
    finally:
        _listener.reset(token)
