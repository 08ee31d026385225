"""Which nodes of an FX graph Supple takes, and in which cluster."""

import operator
from collections.abc import Mapping
from enum import Enum, auto

import torch
from torch.fx import Node

from supple._errors import Error, UnsupportedError
from supple.torch._sizes import SYMBOLIC, Sizes, hint_of, memory_order
from supple.torch._translation import SizeSources, Translation, traced

aten = torch.ops.aten

_ALLOCATIONS = (aten.empty.memory_format, aten.empty_permuted.default, aten.empty_strided.default)
_CHECKS = (
    aten._assert_scalar.default,
    aten.sym_constrain_range.default,
    aten.sym_constrain_range_for_size.default,
)


class Role(Enum):
    GIVEN = auto()
    """An input or a constant."""
    COMPILED = auto()
    FREE = auto()
    """A view, or an empty tensor. It costs nothing, so it is made again wherever it is needed: in each
    cluster that reads it, and by PyTorch for its own nodes and for the outputs. So those alias as they do in
    eager mode."""
    NUMBER = auto()
    """Arithmetic on sizes, which is also done wherever it is needed."""
    FALLBACK = auto()
    AUXILIARY = auto()
    """PyTorch runs it, but it is no work: one result of a fallback, or a check of sizes."""


def _check_layout(node: Node, reads_storage: bool) -> None:
    """A cluster's results are dense and fill their storage. Only a view can tell if eager's would not."""
    is_viewed = any(user.op == "output" or getattr(user.target, "is_view", False) for user in node.users)
    for result in traced(node) if isinstance(traced(node), list | tuple) else [traced(node)]:
        if result is None:
            continue
        if is_viewed and memory_order(result) is None:
            raise UnsupportedError("its result is not dense")
    # These keep the whole storage of their first argument.
    if (
        reads_storage
        and str(node.target).split(".")[1].endswith(("_scatter", "copy"))
        and node.all_input_nodes
    ):
        base = traced(node.all_input_nodes[0])
        if hint_of(base.untyped_storage().nbytes()) != hint_of(base.numel()) * base.itemsize:
            raise UnsupportedError("as_strided may read the storage around its result")


def _obstacle(node: Node, sources: SizeSources, reads_storage: bool) -> str | None:
    """Why a node cannot be compiled, as a trial on its own shows."""
    try:
        Translation({node}, sources, {}).value_of(node)
        if not _is_free(node):
            _check_layout(node, reads_storage)
    except Error as error:
        return str(error)
    except TypeError:
        return "an argument that must be a size or a constant is neither"
    return None


def _is_free(node: Node) -> bool:
    return bool(node.target.is_view or node.target in (*_ALLOCATIONS, aten._unsafe_view.default))


class Partition:
    """Cluster `n` runs after the fallbacks of stage `n - 1`, and before those of stage `n`.

    Each node goes as early as its operands allow. That makes the fewest clusters that keep the fallbacks in
    their order, on which their effects and random numbers may depend.
    """

    def __init__(self, graph: torch.fx.Graph, sources: SizeSources, excluded: Mapping[Node, str]) -> None:
        self.roles: dict[Node, Role] = {}
        self.reasons: dict[Node, str] = {}
        self.clusters: list[list[Node]] = []
        self.stages: dict[Node, int] = {}
        """The last cluster that must run before PyTorch can have each node's value, or -1."""
        self._sources, self._excluded = sources, excluded
        self._reads_storage = any("as_strided" in str(node.target) for node in graph.nodes)
        # The first cluster that can use each.
        usable: dict[Node, int] = {}
        last_fallback = -1
        for node in graph.nodes:
            if node.op == "output":
                continue
            role = self.roles[node] = self._role(node)
            usable[node] = max((usable[operand] for operand in node.all_input_nodes), default=0)
            stage = max((self.stages[operand] for operand in node.all_input_nodes), default=-1)
            if role is Role.COMPILED:
                stage = usable[node]
                self.clusters += [[] for _ in range(stage + 1 - len(self.clusters))]
                self.clusters[stage].append(node)
            elif role is Role.FALLBACK:
                stage = last_fallback = max(stage, last_fallback)
            self.stages[node] = stage
            if role in (Role.FALLBACK, Role.AUXILIARY, Role.NUMBER):
                usable[node] = 0 if Sizes(sources).can_compute(traced(node)) else stage + 1

    def _role(self, node: Node) -> Role:
        if node.op in ("placeholder", "get_attr"):
            return Role.GIVEN
        if node.target is operator.getitem:
            whole = self.roles[node.args[0]]
            return whole if whole in (Role.COMPILED, Role.FREE) else Role.AUXILIARY
        if node.target in _CHECKS:
            return Role.AUXILIARY
        is_operator = isinstance(node.target, torch._ops.OperatorBase)
        is_query = is_operator and str(node.target).startswith("aten.sym_")
        if isinstance(traced(node), (*SYMBOLIC, int, float)) and (is_query or not is_operator):
            return Role.NUMBER
        if node.target is aten.bernoulli.p:
            self.reasons[node] = "PyTorch draws the random numbers, so that a seed gives those of eager mode"
            return Role.FALLBACK
        if reason := self._excluded.get(node) or _obstacle(node, self._sources, self._reads_storage):
            self.reasons[node] = reason
            return Role.FALLBACK
        return Role.FREE if _is_free(node) else Role.COMPILED
