"""From TensorFlow's protocol buffers to bodies, with calls inlined."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from supple._adapters.partition import reached
from supple.tensorflow._nodes import ARGUMENT, BRANCHES, CALLS, LOOPS, Body, Node, Tensor, partial_shape

Library: TypeAlias = Callable[[str], Any]
"""Gives the `FunctionDef` of a name."""

_BODIES = ("cond", "body", "then_branch", "else_branch")
_definition_of: Callable[[str], Any] = cache(op_def_registry.get)


def is_for_xla(attrs: Mapping[str, Any]) -> bool:
    """Whether a function, or a call of one, has `jit_compile=True`."""
    return "_XlaMustCompile" in attrs and bool(attrs["_XlaMustCompile"].b)


class Reader:
    def __init__(self, library: Library) -> None:
        self._library = cache(library)

    def function(self, definition: Any, prefix: str = "") -> Body:
        arguments = []
        for position, declared in enumerate(definition.signature.input_arg):
            attrs = definition.arg_attr[position].attr if position in definition.arg_attr else {}
            shapes = attrs["_output_shapes"].list.shape if "_output_shapes" in attrs else []
            dtype = tf.as_dtype(declared.type)
            shape = partial_shape(shapes[0]) if shapes and dtype != tf.resource else None
            arguments.append(Node(prefix + declared.name, ARGUMENT, [], [dtype], shape=shape))
        body = Body(arguments, list(arguments), [], [])
        tensors = [argument.outputs[0] for argument in arguments]
        body.results, body.targets = self._add_function(body, definition, prefix, tensors, [])
        return body

    def graph(
        self, feeds: Sequence[Any], fetches: Sequence[Any], targets: Sequence[Any]
    ) -> tuple[Body, dict[Node, Any]]:
        """What a session's call runs, and the operation of each node that needs no other."""
        arguments = [
            Node(tensor.name, ARGUMENT, [], [tensor.dtype.base_dtype], shape=partial_shape(tensor.shape))
            for tensor in feeds
        ]
        body = Body(arguments, list(arguments), [], [])
        tensors = {tensor.name: node.outputs[0] for tensor, node in zip(feeds, arguments, strict=True)}
        # A placeholder that is fed does not run, even for what waits on it.
        nodes = {
            tensor.op: node
            for tensor, node in zip(feeds, arguments, strict=True)
            if tensor.op.type == "Placeholder"
        }

        def needed(reads: Iterable[Any], waits: Iterable[Any]) -> list[Any]:
            return [
                *(one.op for one in reads if one.name not in tensors),
                *(x for x in waits if x not in nodes),
            ]

        def before(operation: Any) -> list[Any]:
            return needed((one for one in operation.inputs if not _is_back(one)), operation.control_inputs)

        back_edges = []
        live = reached(needed(fetches, targets), lambda one: needed(one.inputs, one.control_inputs))
        for operation in reached(sorted(live, key=lambda one: one._id), before):
            back_edges += [(operation, place) for place, one in enumerate(operation.inputs) if _is_back(one)]
            inputs = [
                tensors[(operation.inputs[0] if _is_back(one) else one).name] for one in operation.inputs
            ]
            controls = [nodes[one] for one in operation.control_inputs]
            nodes[operation] = node = self._add(body, operation.node_def, "", inputs, controls)
            for one, tensor in zip(operation.outputs, node.outputs, strict=True):
                tensors.setdefault(one.name, tensor)
        for operation, place in back_edges:
            nodes[operation].inputs[place] = tensors[operation.inputs[place].name]
        body.results, body.targets = [tensors[one.name] for one in fetches], [nodes[one] for one in targets]
        return body, {node: operation for operation, node in nodes.items() if not node.operands}

    def _add_function(
        self, body: Body, definition: Any, prefix: str, arguments: Sequence[Tensor], controls: list[Node]
    ) -> tuple[list[Tensor], list[Node]]:
        """Gives its results and its targets. Its effects come after `controls`."""
        names = (declared.name for declared in definition.signature.input_arg)
        given = dict(zip(names, arguments, strict=True))
        definitions = {one.name: one for one in definition.node_def}
        nodes = {name: tensor.node for name, tensor in given.items()}

        def sources(references: Iterable[str]) -> list[str]:
            found = (reference.lstrip("^").partition(":")[0] for reference in references)
            return [name for name in found if name in definitions]

        def tensor_of(reference: str) -> Tensor:
            if reference in given:
                return given[reference]
            name, output, position = reference.split(":")
            outputs = [label for label, _ in self._outputs(definitions[name])]
            return Tensor(nodes[name], outputs.index(output) + int(position))

        results = [definition.ret[declared.name] for declared in definition.signature.output_arg]
        targets = sorted(definition.control_ret.values())
        live = reached(sources([*results, *targets]), lambda name: sources(definitions[name].input))
        # The definitions are in the program's order, which variables follow where nothing else orders them.
        in_order = (name for name in definitions if name in live)
        for name in reached(in_order, lambda name: sources(definitions[name].input)):
            own = definitions[name]
            inputs = [tensor_of(one) for one in own.input if not one.startswith("^")]
            waits = [nodes[one[1:]] for one in own.input if one.startswith("^")]
            waits += controls if self._signature(own.op).is_stateful else []
            nodes[name] = self._add(body, own, prefix, inputs, waits)
        return list(map(tensor_of, results)), [nodes[name] for name in targets]

    def _add(
        self, body: Body, definition: Any, prefix: str, inputs: list[Tensor], controls: list[Node]
    ) -> Node:
        dtypes = [tf.as_dtype(code) for _, code in self._outputs(definition)]
        attrs = {name: value for name, value in definition.attr.items() if name != "_class"}
        for declared in self._signature(definition.op).attr:
            if declared.HasField("default_value"):
                attrs.setdefault(declared.name, declared.default_value)
        node = Node(
            prefix + definition.name, definition.op, inputs, dtypes, controls, attrs, definition.device
        )
        if node.op in CALLS or _definition_of(node.op) is None:
            self._inline(body, node, self._library(attrs["f"].func.name if node.op in CALLS else node.op))
        elif node.op in (*LOOPS, *BRANCHES):
            functions = node.attr("branches") or [attrs[name].func for name in _BODIES if name in attrs]
            node.bodies = [self.function(self._library(one.name), f"{node.name}/") for one in functions]
        body.nodes.append(node)
        return node

    def _inline(self, body: Body, call: Node, callee: Any) -> None:
        """The call then only hands on the results, once the callee's effects are over."""
        if is_for_xla(call.attrs) or is_for_xla(callee.attr):
            # TensorFlow may have no kernel for its nodes, so it is compiled whole or left as it is.
            if call.op in CALLS:
                call.bodies = [self.function(callee, f"{call.name}/")]
            return
        start = len(body.nodes)
        call.inputs, targets = self._add_function(body, callee, f"{call.name}/", call.inputs, call.controls)
        call.op, call.controls = "IdentityN", [*call.controls, *targets]
        for node in body.nodes[start:]:
            node.device = node.device or call.device

    def _signature(self, op: str) -> Any:
        return _definition_of(op) or self._library(op).signature

    def _outputs(self, definition: Any) -> list[tuple[str, int]]:
        """For each output, the name of its group and the code of its type."""
        signature = self._signature(definition.op)

        def attr(name: str) -> Any:
            if name in definition.attr:
                return definition.attr[name]
            return next(one.default_value for one in signature.attr if one.name == name)

        outputs = []
        for group in signature.output_arg:
            if group.type_list_attr:
                codes = list(attr(group.type_list_attr).list.type)
            else:
                code = attr(group.type_attr).type if group.type_attr else group.type
                codes = [code] * (attr(group.number_attr).i if group.number_attr else 1)
            outputs += [
                (group.name, tf.as_dtype(code)._as_ref.as_datatype_enum if group.is_ref else code)
                for code in codes
            ]
        return outputs


def _is_back(tensor: Any) -> bool:
    return bool(tensor.op.type.endswith("NextIteration"))
