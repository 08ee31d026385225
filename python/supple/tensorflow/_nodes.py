"""TensorFlow's graphs, in a form that is quick to read and to change."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf

from supple._adapters.partition import reached

PartialShape: TypeAlias = list[int | None] | None
"""None where not even the rank is known."""

LOOPS = ("While", "StatelessWhile")
BRANCHES = ("If", "StatelessIf", "Case", "StatelessCase")
CALLS = ("PartitionedCall", "StatefulPartitionedCall")
ARGUMENT = "_Arg"
_STALE_WITH_VALUES = ("_read_only_resource_inputs", "_output_shapes")
_PASSING = ("Identity", "IdentityN", "StopGradient", "PreventGradient", "NoOp")


class Tensor(NamedTuple):
    node: "Node"
    position: int

    @property
    def dtype(self) -> Any:
        return self.node.dtypes[self.position]


@dataclass(eq=False, repr=False)
class Node:
    name: str
    op: str
    inputs: list[Tensor]
    dtypes: list[Any]
    """Of its outputs."""
    controls: list["Node"] = field(default_factory=list)
    """What must run before it."""
    attrs: dict[str, Any] = field(default_factory=dict)
    """Each is an `AttrValue`."""
    device: str = ""
    bodies: list["Body"] = field(default_factory=list)
    """A loop's condition and step; branches, `then` first, which lack the first input; or an XLA function."""
    shape: PartialShape = None
    """Of an argument, or of the variable to which that is a handle."""
    variable_dtype: Any = None
    """Of that variable, if it is known."""
    is_only_reshaped: bool = False
    """Whether nothing can tell the shape of its output."""

    @property
    def outputs(self) -> list[Tensor]:
        return [Tensor(self, position) for position in range(len(self.dtypes))]

    @property
    def operands(self) -> list["Node"]:
        return [*(tensor.node for tensor in self.inputs), *self.controls]

    def typed_attrs(self) -> dict[str, Any]:
        """For a copy of it, since its bodies may take a variable's value where they took its handle."""
        if not self.bodies:
            return self.attrs
        name, inputs = "T" if self.op in LOOPS else "Tin", self.inputs[self.op in BRANCHES :]
        typed = {name: type_attr(*(tensor.dtype for tensor in inputs), as_list=True)}
        return {name: value for name, value in self.attrs.items() if name not in _STALE_WITH_VALUES} | typed

    def attr(self, name: str) -> Any:
        """As Python's value, or None if it has none."""
        if (value := self.attrs.get(name)) is None:
            return None
        kind = value.WhichOneof("value")
        if kind == "list":
            return next((list(items) for _, items in value.list.ListFields()), [])
        found = getattr(value, kind) if kind else None
        return found.decode(errors="replace") if kind == "s" and found is not None else found


@dataclass(eq=False)
class Body:
    arguments: list[Node]
    nodes: list[Node]
    """Each after its operands, but for the back edges of TensorFlow 1's loops. The arguments come first."""
    results: list[Tensor]
    targets: list[Node]
    """What must run for its effect."""

    def walk(self) -> Iterator[Node]:
        """With the nodes of the bodies within."""
        for node in self.nodes:
            yield node
            for body in node.bodies:
                yield from body.walk()

    def prune(self) -> None:
        roots = [*self.arguments, *(tensor.node for tensor in self.results), *self.targets]
        live = reached(roots, lambda node: node.operands)
        self.nodes = [node for node in self.nodes if node in live]
        seen = {one.node for node in self.nodes for one in node.inputs[node.op == "Reshape" :]}
        seen |= {one.node for one in self.results}
        for node in self.nodes:
            node.is_only_reshaped = node not in seen


def type_attr(*dtypes: Any, as_list: bool = False) -> Any:
    codes = [dtype.as_datatype_enum for dtype in dtypes]
    return tf.compat.v1.AttrValue(list={"type": codes}) if as_list else tf.compat.v1.AttrValue(type=codes[0])


def partial_shape(shape: Any) -> PartialShape:
    """From a `TensorShape`, or its protocol buffer."""
    shape = tf.TensorShape(shape)
    return None if shape.rank is None else shape.as_list()


def _only_passes_on(node: Node) -> bool:
    # After a switch, an identity says on which side its dependents are.
    return node.op in _PASSING and not any(
        tensor.dtype != tensor.dtype.base_dtype or tensor.node.op.endswith("Switch") for tensor in node.inputs
    )


def bypass(body: Body) -> None:
    """Removes the nodes that do nothing. Their users wait for whatever they waited for."""
    removed: set[Node] = set()

    def resolve(tensors: list[Tensor], controls: list[Node]) -> tuple[list[Tensor], list[Node]]:
        waits = [one for tensor in tensors if tensor.node in removed for one in tensor.node.controls]
        waits += [one for node in controls for one in (node.operands if node in removed else [node])]
        return (
            [one.node.inputs[one.position] if one.node in removed else one for one in tensors],
            list(dict.fromkeys(waits)),
        )

    for node in body.nodes:
        # A merge runs when any one input is ready, so it must not wait for the controls of another.
        if node.op.endswith("Merge"):
            removed -= set(node.operands)
        node.inputs, node.controls = resolve(node.inputs, node.controls)
        if _only_passes_on(node):
            removed.add(node)
    body.results, body.targets = resolve(body.results, body.targets)
    body.prune()
