"""From the nodes of an FX graph to a graph of Supple's."""

import operator
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_aggregate, map_arg

from supple._adapters.building import Dim
from supple._errors import UnsupportedError
from supple._names import encode
from supple._native import Graph, Size, Value, can_use, ops
from supple.torch._rules import PARTIAL_RULES, Op, dtype_name, find_rule
from supple.torch._sizes import SYMBOLIC, Expression, Sizes, expression_of, hint_of, memory_order

SCALAR_TYPES = {torch.SymInt: torch.int64, torch.SymFloat: torch.float64, torch.SymBool: torch.bool}


def traced(node: Node) -> Any:
    """What tracing knows of a node's result."""
    return node.meta.get("val")


def ancestry(roots: Iterable[Node], is_wanted: Callable[[Node], bool]) -> list[Node]:
    """The wanted nodes that the roots are, or reach through wanted nodes, in the graph's order."""
    pending, found = list(roots), set()
    while pending:
        if (node := pending.pop()) not in found and is_wanted(node):
            found.add(node)
            pending += node.all_input_nodes
    return sorted(found)


@cache
def _is_usable_gpu(device: torch.device) -> bool:
    # ROCm's builds call their devices "cuda" too.
    return device.type == "cuda" and torch.version.hip is None and can_use(str(device).encode())


def check_tensor(tensor: Any) -> None:
    if not isinstance(tensor, torch.Tensor):
        raise UnsupportedError(f"it has a value of type {type(tensor).__name__}")
    if tensor.device.type != "cpu" and not _is_usable_gpu(tensor.device):
        raise UnsupportedError(f"it has a tensor on {tensor.device}")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg():
        raise UnsupportedError("it has a tensor that is sparse, nested or lazily negated")
    dtype_name(tensor.dtype)
    for size in tensor.shape:
        hint_of(size)


@dataclass(frozen=True)
class Feed:
    """Where one input of the graph comes from."""

    node: Node
    order: tuple[int, ...] | None = None
    """The axes of a tensor in memory, unless it is row-major."""
    is_size: bool = False
    """Whether the input is an empty tensor as long as the node's value, or as its `axis`."""
    axis: int | None = None


SizeSources = Mapping[Expression, Feed]


def size_sources(placeholders: Sequence[Node]) -> SizeSources:
    """For each symbol that is never negative, a placeholder that tells its value."""
    sources: dict[Expression, Feed] = {}
    for node in placeholders:
        value = traced(node)
        sizes = dict(enumerate(value.shape)) if isinstance(value, torch.Tensor) else {None: value}
        for axis, size in sizes.items():
            if isinstance(size, torch.SymInt) and size.node.hint is not None and size.node.expr.is_Symbol:
                symbol = size.node.expr
                if axis is not None or size.node.shape_env.bound_sympy(symbol).lower >= 0:
                    sources.setdefault(symbol, Feed(node, is_size=True, axis=axis))
    return sources


def _arguments(node: Node) -> list[Any]:
    """Every argument of the operator's schema, in order."""
    schema = node.target._schema.arguments
    return [*node.args, *(node.kwargs.get(one.name, one.default_value) for one in schema[len(node.args) :])]


class Translation:
    """Builds the nodes that are `inside` as they are asked for. Any other becomes an input or a constant."""

    def __init__(
        self,
        inside: Container[Node],
        sources: SizeSources,
        constants: Mapping[Node, torch.Tensor],
        size_name: Callable[[Expression], str] = str,
    ) -> None:
        self.graph = Graph()
        self.sizes = Sizes(sources, size_name)
        self.feeds: list[Feed] = []
        self._inside, self._sources, self._constants = inside, sources, constants
        self._values: dict[Node, Any] = {}
        self._bound: set[Expression] = set()
        self._lent: list[torch.Tensor] = []

    def value_of(self, node: Node) -> Any:
        for each in ancestry([node], lambda one: one in self._inside and one not in self._values):
            self._values[each] = self._build(each)
        if node not in self._values:
            self._values[node] = self._bring_in(node)
        return self._values[node]

    def add_input(self, node: Node, name: str, order: tuple[int, ...] | None = None) -> Any:
        """The graph takes the tensor with its axes in that order."""
        tensor = traced(node)
        check_tensor(tensor)
        axes = order or tuple(range(tensor.dim()))
        shape = [self._input_size(tensor.shape[axis]) for axis in axes]
        value = self.graph.input(encode(name, "a name"), dtype_name(tensor.dtype), shape, False)
        self.feeds.append(Feed(node, order))
        self._values[node] = ops.transpose(value, [axes.index(axis) for axis in range(len(axes))])
        return self._values[node]

    def bind_other_sizes(self) -> None:
        """Adds an input for each symbol in use that no tensor's shape gives."""
        for symbol, size in self.sizes.symbols.items():
            if symbol not in self._bound:
                self.graph.input(encode(str(symbol), "a name"), "bool", [size, 0], False)
                self.feeds.append(self._sources[symbol])

    def _input_size(self, size: Any) -> Dim:
        expression = expression_of(size)
        known = self.sizes.try_of(expression)
        if isinstance(known, int):
            return known
        if known is not None and expression.is_Symbol:
            self._bound.add(expression)
            return known
        own = Size.symbol(str(expression))
        if known is None:
            self.sizes.assume(expression, own)
        else:
            self.graph.require_equal(own, known, f"a size is not {expression}")
        return own

    def _bring_in(self, node: Node) -> Any:
        value = traced(node)
        if node in self._constants:
            check_tensor(self._constants[node])
            self._lent.append(self._constants[node].detach().cpu().contiguous())
            return self.graph.constant(self._lent[-1])
        if isinstance(value, int | float):
            return value
        if not isinstance(value, SYMBOLIC):
            check_tensor(value)
            return self.add_input(node, node.name, permutation(value))
        if isinstance(value, torch.SymInt) and (size := self.sizes.try_of(expression_of(value))) is not None:
            return size
        if self.sizes.can_compute(value):
            return self.sizes.real_of(value.node.expr, self.graph)
        self.feeds.append(Feed(node))
        return self.graph.input(encode(node.name, "a name"), dtype_name(SCALAR_TYPES[type(value)]), [], False)

    def _build(self, node: Node) -> Any:
        if node.target is operator.getitem:
            return self.value_of(node.args[0])[node.args[1]]
        rule = find_rule(node.target)
        if rule is None:
            raise UnsupportedError("Supple has no rule for it")
        is_several = isinstance(traced(node), list | tuple)
        results = traced(node) if is_several else [traced(node)]
        if rule in PARTIAL_RULES:
            if any(user.args[1] != 0 for user in node.users):
                raise UnsupportedError("something reads what PyTorch's kernel keeps for its backward pass")
            results = results[:1]
        for result in results:
            if result is not None:
                check_tensor(result)
        given = _arguments(node)
        arguments = map_aggregate(map_arg(given, self.value_of), self._number)
        self.graph.set_source(encode(f'node "{node.name}" ({node.target})', "a name"))
        built = rule(Op(self.graph, self.sizes, results, map_arg(given, traced)), *arguments)
        values = [
            self._conformed(*pair) for pair in zip(built if is_several else [built], results, strict=True)
        ]
        return values if is_several else values[0]

    def _number(self, argument: Any) -> Any:
        return self.sizes.of(expression_of(argument)) if isinstance(argument, SYMBOLIC) else argument

    def _conformed(self, value: Value, result: torch.Tensor | None) -> Value | None:
        """With the traced type, and with checks of whichever of its sizes cannot be proved."""
        if result is None:
            return None
        if value.rank != result.dim():
            raise UnsupportedError(f"Supple would give it the shape {value.shape}")
        for own, size in zip(value.shape, result.shape, strict=True):
            if (expected := self.sizes.try_of(expression_of(size))) is not None:
                self.graph.require_equal(own, expected, "its shape is not the one that PyTorch traced")
        return value.to(dtype_name(result.dtype))


def permutation(tensor: torch.Tensor) -> tuple[int, ...] | None:
    """The order of a traced tensor's axes in memory, if it is dense and not row-major."""
    order = memory_order(tensor)
    return None if order == tuple(range(tensor.dim())) else order
