"""A jaxpr as one list of nodes, with its calls inlined."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from jax.extend import source_info_util
from jax.extend.core import ClosedJaxpr, Literal, jaxprs_in_params

from supple._adapters.partition import reached

# Each with the parameter that holds what it calls. Differentiation is over, so its rules do not matter.
_CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "composite": "jaxpr",
    "call": "call_jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "custom_vmap_call": "call",
}


@dataclass(eq=False)
class Slot:
    """A value: an argument, a constant or a node's output."""

    aval: Any
    node: "Node | None" = None
    constant: Any = None


@dataclass(eq=False)
class Node:
    equation: Any
    inputs: list[Slot]
    callers: tuple[Any, ...]
    """The equations of the calls that it lay within, the innermost first."""
    outputs: list[Slot] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.equation.primitive.name)

    @property
    def operands(self) -> list["Node"]:
        return [slot.node for slot in self.inputs if slot.node]

    @property
    def source(self) -> str:
        lines = (source_info_util.summarize(one.source_info) for one in (self.equation, *self.callers))
        return str(next(filter(None, lines), ""))


class Body:
    def __init__(self, jaxpr: Any) -> None:
        """It may be closed or not."""
        self.nodes: list[Node] = []
        self.arguments = [Slot(variable.aval) for variable in _opened(jaxpr)[0].invars]
        self.results = self._inline(jaxpr, self.arguments, ())
        roots = [
            *(slot.node for slot in self.results if slot.node),
            *(one for one in self.nodes if one.equation.effects),
        ]
        live = reached(roots, lambda node: node.operands)
        self.nodes = [node for node in self.nodes if node in live]

    def _inline(self, given: Any, arguments: Sequence[Slot], callers: tuple[Any, ...]) -> list[Slot]:
        jaxpr, constants = _opened(given)
        slots = dict(zip(jaxpr.invars, arguments, strict=True))
        slots |= {
            one: Slot(one.aval, constant=value) for one, value in zip(jaxpr.constvars, constants, strict=True)
        }

        def read(atom: Any) -> Slot:
            return Slot(atom.aval, constant=atom.val) if isinstance(atom, Literal) else slots[atom]

        for equation in jaxpr.eqns:
            inputs = list(map(read, equation.invars))
            if callee := _CALLS.get(equation.primitive.name):
                outputs = self._inline(equation.params[callee], inputs, (equation, *callers))
            else:
                self.nodes.append(node := Node(equation, inputs, callers))
                outputs = node.outputs = [Slot(variable.aval, node) for variable in equation.outvars]
            slots |= zip(equation.outvars, outputs, strict=True)
        return list(map(read, jaxpr.outvars))


def equations_in(jaxpr: Any) -> Iterator[Any]:
    """At any depth."""
    for equation in _opened(jaxpr)[0].eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations_in(inner)


def _opened(jaxpr: Any) -> tuple[Any, Sequence[Any]]:
    return (jaxpr.jaxpr, jaxpr.consts) if isinstance(jaxpr, ClosedJaxpr) else (jaxpr, [])
