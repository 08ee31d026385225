"""TensorFlow's lists of tensors, which hold the inputs and the outputs of its loops.

A list is no tensor here until something needs it as one, so a step that touches one item copies no other.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from supple._adapters.building import Dim, equal, filled, item, padded, positions, refuse_if, where
from supple._errors import UnsupportedError
from supple._native import Graph, Size, Value, ops

ItemShape: TypeAlias = Sequence[Dim | None] | None
Move: TypeAlias = Callable[[Value], Value]


def merged(first: ItemShape, second: ItemShape) -> ItemShape:
    if first is None or second is None:
        return second if first is None else first
    refuse_if(len(first) != len(second), "the items of a list differ in rank")
    return [b if a is None else a for a, b in zip(first, second, strict=True)]


@dataclass(frozen=True)
class Items:
    """A list of which no item has been set, so that all are zeros. Its subclasses are the others."""

    dtype: str
    length: Dim
    shape: ItemShape

    def get(self, graph: Graph, index: Dim, wanted: ItemShape = None) -> Value:
        """`wanted` says more of the shape of an item that has not been set."""
        shape = merged(self.shape, wanted)
        if shape is None or any(size is None for size in shape):
            raise UnsupportedError("the shape of a list's items is not known")
        return filled(graph, 0, self.dtype, [size for size in shape if size is not None])

    def stack(self, graph: Graph, wanted: ItemShape = None) -> Value:
        first = self.get(graph, 0, wanted)
        return ops.broadcast_to(first, [self.length, *first.shape])

    def moved(self, move: Move) -> "Items":
        """The same in another graph."""
        return self


@dataclass(frozen=True)
class Stacked(Items):
    whole: Value
    """It may be longer than the list."""

    @staticmethod
    def of(whole: Value) -> "Stacked":
        return Stacked(whole.dtype, whole.shape[0], whole.shape[1:], whole)

    def get(self, graph: Graph, index: Dim, wanted: ItemShape = None) -> Value:
        return item(self.whole, index)

    def stack(self, graph: Graph, wanted: ItemShape = None) -> Value:
        return ops.narrow(self.whole, 0, 0, self.length, 1)

    def moved(self, move: Move) -> Items:
        return replace(self, whole=move(self.whole))


@dataclass(frozen=True)
class Repeated(Items):
    each: Value

    def get(self, graph: Graph, index: Dim, wanted: ItemShape = None) -> Value:
        return self.each

    def moved(self, move: Move) -> Items:
        return replace(self, each=move(self.each))


@dataclass(frozen=True)
class Counted(Items):
    """The counters and shapes that a loop keeps for its gradient. They stay sizes."""

    number: Dim
    elements: Sequence[Dim]
    """Those of the item whose index is `number`."""

    def get(self, graph: Graph, index: Dim, wanted: ItemShape = None) -> Value:
        elements = [Size.substitute(element, [self.number], [index]) for element in self.elements]
        return ops.reshape(graph.integers(elements), super().get(graph, 0).shape).to(self.dtype)

    def stack(self, graph: Graph, wanted: ItemShape = None) -> Value:
        raise UnsupportedError("it stacks the sizes that a loop has kept")


@dataclass(frozen=True)
class Edited(Items):
    base: Items
    index: Dim
    value: Value

    @staticmethod
    def of(base: Items, index: Dim, value: Value, length: Dim) -> "Edited":
        """The items must have one shape, which TensorFlow asks only of those that are stacked."""
        if type(base) is not Items:
            sizes = zip(merged(base.shape, value.shape) or [], value.shape, strict=True)
            is_alike = all(own is None or value.graph.is_equal(own, size) for own, size in sizes)
            refuse_if(not is_alike, "the items of a list may differ in shape")
        return Edited(base.dtype, length, value.shape, base, index, value)

    def get(self, graph: Graph, index: Dim, wanted: ItemShape = None) -> Value:
        if graph.is_equal(index, self.index):
            return self.value
        if graph.is_at_most(index + 1, self.index):
            return self.base.get(graph, index, self.shape)
        return item(self.stack(graph), index)

    def stack(self, graph: Graph, wanted: ItemShape = None) -> Value:
        others = padded(self.base.stack(graph, self.shape), 0, 0, self.length - self.base.length)
        return where(equal(positions(graph, others.shape, 0), self.index), self.value, others)

    def moved(self, move: Move) -> Items:
        return replace(self, base=self.base.moved(move), value=move(self.value))


@dataclass(frozen=True)
class Watched(Items):
    """Within a step, a list as it was before the loop. It stands for the list as it is by then."""

    base: Items
    reads: list[Dim | None] = field(default_factory=list)
    """The indices that the step has read. None is for all."""

    def get(self, graph: Graph, index: Dim, wanted: ItemShape = None) -> Value:
        self.reads.append(index)
        return self.base.get(graph, index, wanted)

    def stack(self, graph: Graph, wanted: ItemShape = None) -> Value:
        self.reads.append(None)
        return padded(self.base.stack(graph, wanted), 0, 0, self.length - self.base.length)

    def moved(self, move: Move) -> Items:
        self.reads.append(None)
        return replace(self, base=self.base.moved(move))
