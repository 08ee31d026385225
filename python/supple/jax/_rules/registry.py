"""The table of rules, and what a rule knows of its node."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from supple._adapters.building import Dim
from supple._native import Graph, Value, ops
from supple.jax._arrays import layout_of
from supple.jax._nodes import Node

if TYPE_CHECKING:
    from supple.jax._translation import Translation

Rule = Callable[..., Any]
"""Takes an Op and the node's inputs. Gives its output or a list of them, which are cast to their types."""
AnyRule = TypeVar("AnyRule", bound=Rule)

_RULES: dict[str, Rule] = {}
find_rule = _RULES.get


def rule(names: str) -> Callable[[AnyRule], AnyRule]:
    """Registers a rule for primitives, whose names have spaces between them."""

    def register(function: AnyRule) -> AnyRule:
        _RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


@dataclass(frozen=True)
class Op:
    translation: "Translation"
    node: Node

    def __getitem__(self, parameter: str) -> Any:
        return self.node.equation.params.get(parameter)

    @property
    def graph(self) -> Graph:
        return self.translation.graph

    @property
    def dtype(self) -> str:
        """Of the first output."""
        return layout_of(self.node.outputs[0].aval)[0]

    @property
    def shape(self) -> list[Dim]:
        """Of the first output. For keys, it ends with the axis of their words."""
        return self.translation.sizes(layout_of(self.node.outputs[0].aval)[1])

    def sizes(self, parameter: str) -> list[Dim]:
        return self.translation.sizes(self[parameter])

    def padding(self, parameter: str = "padding") -> list[list[Dim]]:
        """From a tuple for each axis to a list for each kind of amount."""
        return [self.translation.sizes(amounts) for amounts in zip(*self[parameter], strict=True)] or [
            [],
            [],
            [],
        ]

    def size(self, x: Value) -> Dim:
        """The value of an integer scalar. If that is data, it is read at run time."""
        known = self.translation.known.elements(x)
        return ops.read_element(x, 0) if known is None else known[0]
