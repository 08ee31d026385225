"""Moves a body's accesses to variables to its ends, so that they split no cluster.

A variable is then read once, before its first use, and assigned once, after its last update. Any other op
that takes its handle comes between the two as written, and so do Python's code and locks.
"""

import copy
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from supple.tensorflow._nodes import ARGUMENT, BRANCHES, LOOPS, Body, Node, Tensor, bypass, type_attr

READ, ASSIGN = "ReadVariableOp", "AssignVariableOp"
_UPDATES = {"AssignAddVariableOp": "AddV2", "AssignSubVariableOp": "Sub"}
# Once TensorFlow has gathered from a variable, each read copies all of it until this op runs.
_STOP_COPIES = "DisableCopyOnRead"
_READS = (READ, "VariableShape", _STOP_COPIES)
_ROW_UPDATES = tuple(f"ResourceScatter{form}{how}" for form in ("", "Nd") for how in ("Update", "Add", "Sub"))
_BARRIERS = ("EagerPyFunc", "PyFunc", "MutexLock", "ConsumeMutexLock")
ACCESSES = (
    *_READS,
    ASSIGN,
    *_UPDATES,
    *_ROW_UPDATES,
    "VarHandleOp",
    "VariableV2",
    "Variable",
    "VarIsInitializedOp",
)


@dataclass
class _Variable:
    handle: Tensor
    value: Tensor | None = None
    """What it holds by now, if that is known."""
    is_stale: bool = False
    """Whether it has yet to be assigned that."""
    accesses: list[Node] = field(default_factory=list)
    """The latest that really happen."""


def _source_of(handle: Tensor) -> Tensor:
    """Loops hand their handles on."""
    while handle.node.op in LOOPS:
        step = handle.node.bodies[1]
        if _source_of(step.results[handle.position]).node is not step.arguments[handle.position]:
            break
        handle = handle.node.inputs[handle.position]
    return handle


def _identity(handle: Tensor) -> Hashable:
    node = handle.node
    is_shared = node.op == "VarHandleOp" and node.attr("shared_name")
    return (node.attr("container"), node.attr("shared_name")) if is_shared else handle


def _takers(body: Body) -> list[tuple[Node, int]]:
    """Each node that takes a handle, with the position of that input."""
    inputs = ((node, place, tensor) for node in body.nodes for place, tensor in enumerate(node.inputs))
    return [(node, place) for node, place, tensor in inputs if tensor.dtype == tf.resource]


def _arguments_at(node: Node, place: int) -> list[tuple[Body, Node]]:
    return [(body, body.arguments[place - (node.op in BRANCHES)]) for body in node.bodies]


def _read_type(node: Node, place: int) -> Any:
    """If the bodies of a node do nothing with an input but read its variable, the type of that. Else None."""
    dtypes = set()
    for body, argument in _arguments_at(node, place):
        users = [user for user, at in _takers(body) if user.inputs[at].node is argument]
        returned = [at for at, result in enumerate(body.results) if result.node is argument]
        if any(user.op not in _READS for user in users) or returned != [place] * (
            body is node.bodies[-1] and node.op in LOOPS
        ):
            return None
        dtypes |= {user.dtypes[0] for user in users if user.op == READ}
    return dtypes.pop() if len(dtypes) == 1 else None


def _pass_value(node: Node, place: int, value: Tensor) -> None:
    """In place of a handle that its bodies only read."""
    handle, node.inputs[place] = node.inputs[place], value
    if node.op in LOOPS:
        node.dtypes[place] = value.dtype
        if node.attr("output_shapes"):
            node.attrs["output_shapes"] = shapes = copy.deepcopy(node.attrs["output_shapes"])
            shapes.list.shape[place].unknown_rank = True
    for body, argument in _arguments_at(node, place):
        argument.shape = handle.node.shape
        take_value(body, argument, value.dtype)


def take_value(body: Body, argument: Node, dtype: Any) -> None:
    """Makes an argument the value of the variable to which it was a handle, as far as that is only read."""
    for user, at in _takers(body):
        if user.inputs[at].node is argument and user.op in _READS:
            user.op = {READ: "Identity", "VariableShape": "Shape", _STOP_COPIES: "NoOp"}[user.op]
            user.attrs["T"] = type_attr(dtype)
    argument.dtypes = [dtype]
    bypass(body)


def _read_before_gathers(body: Body) -> None:
    nodes, body.nodes = body.nodes, []
    for node in nodes:
        if node.op == "ResourceGather":
            (handle, indices), dtype = node.inputs, node.dtypes[0]
            stop = Node(f"{node.name}/stop", _STOP_COPIES, [handle], [], node.controls)
            read = Node(f"{node.name}/table", READ, [handle], [dtype], [stop], {"dtype": type_attr(dtype)})
            stored = {
                "dtype": type_attr(tf.int32),
                "value": tf.compat.v1.AttrValue(tensor=tf.make_tensor_proto(node.attr("batch_dims"))),
            }
            axis = Node(f"{node.name}/axis", "Const", [], [tf.int32], attrs=stored)
            body.nodes += [stop, read, axis]
            node.op, node.inputs = "GatherV2", [*read.outputs, indices, *axis.outputs]
            kept = {name: node.attrs[name] for name in ("batch_dims", "Tindices")}
            node.attrs = {**kept, "Tparams": type_attr(dtype), "Taxis": type_attr(tf.int32)}
        body.nodes.append(node)


class _Forwarding:
    def __init__(self, body: Body) -> None:
        self._body, self._variables = body, dict[Hashable, _Variable]()
        self._read = {_identity(node.inputs[0]): node.dtypes[0] for node in body.nodes if node.op == READ}
        nodes, body.nodes = body.nodes, []
        for node in nodes:
            self._visit(node)
        for variable in self._variables.values():
            body.targets += self._flush(variable)

    def _visit(self, node: Node) -> None:
        places = [place for place, tensor in enumerate(node.inputs) if tensor.dtype == tf.resource]
        variables = [self._variable(node.inputs[place]) for place in places]
        if node.op == READ:
            node.op, node.inputs = "Identity", [self._value(variables[0], node, node.dtypes[0])]
        elif node.op == "VariableShape" and (dtype := self._read.get(_identity(node.inputs[0]))) is not None:
            node.op, node.inputs = "Shape", [self._value(variables[0], node, dtype)]
            node.attrs["T"] = type_attr(node.inputs[0].dtype)
        # An update of a counter that nothing here reads stays atomic.
        elif node.op in (ASSIGN, *_UPDATES) and _identity(node.inputs[0]) in self._read:
            self._update(variables[0], node)
        elif any(
            one.op in _BARRIERS for one in (node, *(one for body in node.bodies for one in body.walk()))
        ):
            for variable in self._variables.values():
                self._release(variable, node)
        elif node.op != _STOP_COPIES:
            for place, variable in zip(places, variables, strict=True):
                self._hand_over(variable, node, place)
        self._body.nodes.append(node)

    def _variable(self, handle: Tensor) -> _Variable:
        return self._variables.setdefault(_identity(handle), _Variable(handle))

    def _value(self, variable: _Variable, user: Node, dtype: Any) -> Tensor:
        if variable.value is None:
            controls = [*user.controls, *variable.accesses]
            attrs = {"dtype": type_attr(dtype)}
            read = Node(f"{user.name}/read", READ, [variable.handle], [dtype], controls, attrs, user.device)
            self._body.nodes.append(read)
            variable.value, variable.accesses = read.outputs[0], [read]
        return variable.value

    def _update(self, variable: _Variable, node: Node) -> None:
        given = node.inputs[1]
        node.inputs = [given] if node.op == ASSIGN else [self._value(variable, node, given.dtype), given]
        node.op, node.dtypes, node.attrs = (
            _UPDATES.get(node.op, "Identity"),
            [given.dtype],
            {"T": type_attr(given.dtype)},
        )
        variable.value, variable.is_stale = node.outputs[0], True

    def _hand_over(self, variable: _Variable, node: Node, place: int) -> None:
        if node.bodies and (dtype := _read_type(node, place)) is not None:
            _pass_value(node, place, self._value(variable, node, dtype))
        else:
            self._release(variable, node)

    def _release(self, variable: _Variable, node: Node) -> None:
        """So that the node finds the variable as the program has left it, and may change it."""
        self._flush(variable)
        node.controls = [*node.controls, *variable.accesses]
        variable.value, variable.accesses = None, [node]

    def _flush(self, variable: _Variable) -> list[Node]:
        if not variable.is_stale or variable.value is None:
            return []
        value, attrs = variable.value, {"dtype": type_attr(variable.value.dtype)}
        assign = Node(
            f"{value.node.name}/assign", ASSIGN, [variable.handle, value], [], variable.accesses, attrs
        )
        self._body.nodes.append(assign)
        variable.is_stale, variable.accesses = False, [assign]
        return [assign]


def settle_variables(body: Body) -> None:
    """It also removes the nodes that do nothing, and does both to the bodies within."""
    for node in body.nodes:
        for inner in node.bodies:
            settle_variables(inner)
    bypass(body)
    for tensors in (body.results, *(node.inputs for node in body.nodes)):
        tensors[:] = [_source_of(one) if one.dtype == tf.resource else one for one in tensors]
    # Two handles that come from elsewhere may be one, and a branch of TensorFlow 1 may not run.
    makers = {node.inputs[place].node for node, place in _takers(body) if node.op in ACCESSES}
    if all(node.op in (ARGUMENT, "VarHandleOp") for node in makers) and not any(
        node.op.endswith("Switch") for node in body.nodes
    ):
        _read_before_gathers(body)
        _Forwarding(body)
        bypass(body)


def only_reads(body: Body) -> bool:
    return all(node.op in _READS for node, _ in _takers(body))


def steady_reads(body: Body) -> set[Node]:
    """Those of the variables that the body does not change."""
    changed = {_identity(node.inputs[at]) for node, at in _takers(body) if node.op not in _READS}
    return {node for node in body.nodes if node.op == READ and _identity(node.inputs[0]) not in changed}
