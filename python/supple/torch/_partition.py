"""Which nodes of an FX graph Supple takes, and in which cluster."""

import operator
import re
from collections.abc import Mapping

import torch
from torch.fx import Node

from supple._adapters import partition
from supple._adapters.partition import Role
from supple._adapters.reports import Fallback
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


def fallback_of(node: Node, reason: str) -> Fallback:
    frames = re.findall(r'File "(.*)", line (\d+).*\n\s*(.*)', node.meta.get("stack_trace") or "")
    # The innermost that is not PyTorch's own.
    own = [frame for frame in frames if "/torch/" not in frame[0]] or frames
    return Fallback(str(node.target), reason, "{}:{}: {}".format(*own[-1]) if own else "")


class Partition(partition.Partition[Node]):
    """Views and empty tensors are free, so PyTorch makes those of the outputs, which alias as in eager."""

    def __init__(self, graph: torch.fx.Graph, sources: SizeSources, excluded: Mapping[Node, str]) -> None:
        super().__init__(keeps_order=True)
        self._sources, self._excluded = sources, excluded
        self._reads_storage = any("as_strided" in str(node.target) for node in graph.nodes)
        for node in graph.nodes:
            if node.op != "output":
                is_known = Sizes(sources).can_compute(traced(node))
                self.place(node, self._role(node), node.all_input_nodes, is_known)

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
