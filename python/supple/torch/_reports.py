"""What was compiled, and what fell back."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from torch.fx import Node

from supple._counters import count_fallbacks


@dataclass(frozen=True)
class Fallback:
    """A node that PyTorch runs."""

    operator: str
    reason: str
    source: str
    """The file, line and text of the code that it came from, or "" if PyTorch does not tell."""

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
    """Forward and backward. Each break in Dynamo's tracing makes more."""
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


def fallback_of(node: Node, reason: str) -> Fallback:
    frames = re.findall(r'File "(.*)", line (\d+).*\n\s*(.*)', node.meta.get("stack_trace") or "")
    # The innermost that is not PyTorch's own.
    own = [frame for frame in frames if "/torch/" not in frame[0]] or frames
    return Fallback(str(node.target), reason, "{}:{}: {}".format(*own[-1]) if own else "")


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
