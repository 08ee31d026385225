"""The table of rules, and what a rule knows of its node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from supple._adapters.building import Dim, refuse_if
from supple._errors import ModelError, UnsupportedError
from supple._native import Graph, Value, ops
from supple.tensorflow._nodes import Node

if TYPE_CHECKING:
    from supple.tensorflow._translation import Translation

AnyFunction = TypeVar("AnyFunction", bound=Callable[..., Any])


class Rule(NamedTuple):
    function: Callable[..., Any]
    """Takes an Op and the node's inputs. Gives its output or a list of them, to be cast to their types."""
    takes: tuple[type, ...]
    """What an input may be besides a Value."""


class UndecidedError(UnsupportedError):
    """Only a call can tell a rank, an axis or the like: by these sizes, or by the elements of `operand`."""

    def __init__(self, message: str, sizes: Sequence[Dim] = (), operand: Value | None = None) -> None:
        super().__init__(message)
        self.sizes, self.operand = sizes, operand


_RULES: dict[str, Rule] = {}
find_rule = _RULES.get


def rule(names: str, takes: tuple[type, ...] = ()) -> Callable[[AnyFunction], AnyFunction]:
    """Registers a rule for ops, whose names have spaces between them."""

    def register(function: AnyFunction) -> AnyFunction:
        _RULES.update(dict.fromkeys(names.split(), Rule(function, takes)))
        return function

    return register


@dataclass(frozen=True)
class Op:
    translation: "Translation"
    node: Node

    def __getitem__(self, attr: str) -> Any:
        return self.node.attr(attr)

    @property
    def graph(self) -> Graph:
        return self.translation.graph

    @property
    def dtype(self) -> str:
        """Of the first output."""
        return str(self.node.dtypes[0].name)

    def constant(self, elements: Any, dtype: str) -> Value:
        self.translation.lent.append(np.asarray(elements, dtype))
        return self.graph.constant(self.translation.lent[-1])

    def known(self, x: Value) -> list[Dim] | None:
        """The elements of a small integer tensor, unless they depend on data."""
        return self.translation.known.elements(x)

    def sizes(self, x: Value) -> list[Dim]:
        """The same, with a size that is read at run time for each that does."""
        if not all(isinstance(size, int) for size in x.shape):
            raise UndecidedError("only a call can tell the length of a list of sizes", x.shape)
        elements = self.translation.known.partial_elements(x)
        return [ops.read_element(x, place) if one is None else one for place, one in enumerate(elements)]

    def size(self, x: Value) -> Dim:
        return self.sizes(ops.reshape(x, []))[0]

    def shape(self, x: Value) -> list[Dim]:
        """Sizes that must not be negative."""
        sizes = self.sizes(x)
        for size in sizes:
            self.graph.require_at_most(0, size, "a size is negative")
        return sizes

    def fixed(self, sizes: Sequence[Dim]) -> list[int]:
        """Sizes that decide the form of the code."""
        if not all(isinstance(size, int) for size in sizes):
            raise UndecidedError("only a call can tell a size that must be fixed", sizes)
        return [size for size in sizes if isinstance(size, int)]

    def integers(self, x: Value) -> list[int]:
        """The elements of a tensor that decides a rank or an axis."""
        elements = self.known(x)
        if elements is None:
            raise UndecidedError("only a call can tell a rank or an axis", operand=x)
        refuse_if(not all(isinstance(one, int) for one in elements), "a size decides a rank or an axis")
        return [one for one in elements if isinstance(one, int)]

    def integer(self, x: Value) -> int:
        elements = self.integers(x)
        if len(elements) != 1:
            raise ModelError(f"an axis must be one integer, not {len(elements)}")
        return elements[0]

    def axis(self, x: Value | int, rank: int) -> int:
        """Counted from the start."""
        axis = x if isinstance(x, int) else self.integer(x)
        if not -rank <= axis < rank:
            raise ModelError(f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def require_shape(self, x: Value, shape: list[Dim]) -> Value:
        if x.rank != len(shape):
            raise ModelError(f"a tensor of rank {x.rank} must have rank {len(shape)}")
        for own, size in zip(x.shape, shape, strict=True):
            self.graph.require_equal(own, size, "the shapes of its operands do not suit each other")
        return x

    def indices(self, x: Value, size: Dim) -> Value:
        """As int64. One that is negative or too large fails the call."""
        known = self.known(x)
        if known is None:
            ops.require_between(x.to("int64"), 0, size - 1, "an index is out of range")
        for index in known or []:
            self.in_range(index, size)
        return x.to("int64")

    def in_range(self, index: Dim, size: Dim) -> Dim:
        self.graph.require_at_most(0, index, "an index is out of range")
        self.graph.require_at_most(index + 1, size, "an index is out of range")
        return index
