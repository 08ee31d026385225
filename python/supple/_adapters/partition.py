"""The clusters of a framework's graph, given which of its nodes Supple takes."""

from collections.abc import Callable, Hashable, Iterable
from enum import Enum, auto
from typing import Generic, TypeVar

AnyNode = TypeVar("AnyNode", bound=Hashable)


class Role(Enum):
    GIVEN = auto()
    """An input or a constant."""
    COMPILED = auto()
    FREE = auto()
    """It costs nothing, as a view does, so it is made again wherever it is needed: in each cluster that reads
    it, and by the framework for its own nodes and for the outputs."""
    NUMBER = auto()
    """Arithmetic on sizes, which is also done wherever it is needed."""
    FALLBACK = auto()
    AUXILIARY = auto()
    """The framework runs it, but it is no work: one result of a fallback, a check of sizes, or an access to a
    variable."""


def reached(
    roots: Iterable[AnyNode], operands_of: Callable[[AnyNode], Iterable[AnyNode]]
) -> dict[AnyNode, None]:
    """The roots and all that they reach, each after its operands unless they form a cycle."""
    found: dict[AnyNode, None] = {}
    seen = set()
    pending = [(root, False) for root in roots][::-1]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            found[node] = None
        elif node not in seen:
            seen.add(node)
            pending += [(node, True), *reversed([(operand, False) for operand in operands_of(node)])]
    return found


class Partition(Generic[AnyNode]):
    """Cluster `n` runs after the fallbacks of stage `n - 1`, and before those of stage `n`.

    Each node goes as early as its operands allow, which makes the fewest clusters. With `keeps_order` the
    fallbacks stay in their order, on which their effects and random numbers may depend.
    """

    def __init__(self, keeps_order: bool) -> None:
        self.roles: dict[AnyNode, Role] = {}
        self.reasons: dict[AnyNode, str] = {}
        """Why each fallback is one."""
        self.clusters: list[list[AnyNode]] = []
        self.stages: dict[AnyNode, int] = {}
        """The last cluster that must run before the framework can have each node's value, or -1."""
        # The first cluster that can use each.
        self._usable: dict[AnyNode, int] = {}
        self._keeps_order = keeps_order
        self._last_fallback = -1

    def place(self, node: AnyNode, role: Role, operands: Iterable[AnyNode], is_known: bool = False) -> None:
        """Its operands must have been placed. `is_known` means that any cluster can work out its value."""
        operands = list(operands)
        usable = max((self._usable[operand] for operand in operands), default=0)
        stage = max((self.stages[operand] for operand in operands), default=-1)
        if role is Role.COMPILED:
            stage = usable
            self.clusters += [[] for _ in range(stage + 1 - len(self.clusters))]
            self.clusters[stage].append(node)
        elif role is Role.FALLBACK and self._keeps_order:
            stage = self._last_fallback = max(stage, self._last_fallback)
        if role in (Role.FALLBACK, Role.AUXILIARY, Role.NUMBER):
            usable = 0 if is_known else stage + 1
        self.roles[node], self.stages[node], self._usable[node] = role, stage, usable

    def outside(self, stage: int) -> list[AnyNode]:
        """What the framework runs after that cluster, in order."""
        kinds = Role.FALLBACK, Role.AUXILIARY
        return [node for node, role in self.roles.items() if role in kinds and self.stages[node] == stage]
