"""From a plan to operations of TensorFlow's, in which compiled clusters replace most of a body's nodes."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any

import tensorflow as tf
from tensorflow.python.eager.polymorphic_function.atomic_function import from_func_graph
from tensorflow.python.framework.func_graph import FuncGraph

from supple.tensorflow._clusters import Cluster, Compiled, Deferred
from supple.tensorflow._nodes import ARGUMENT, CALLS, LOOPS, Body, Node, Tensor, type_attr
from supple.tensorflow._planning import Plan

PREFIX = "supple_rewritten"
"""Of the names of the functions that are written here."""
_numbers = count()


class Writer:
    """Adds operations to TensorFlow's default graph."""

    def __init__(
        self, plans: Mapping[Body, Plan], tensors: Mapping[Tensor, Any], existing: Mapping[Node, Any]
    ) -> None:
        """`tensors` and `existing` are in that graph already."""
        self._plans, self._graph = plans, tf.compat.v1.get_default_graph()
        self._operations = dict(existing)
        self._tensors = {
            **{
                own: one
                for node, op in existing.items()
                for own, one in zip(node.outputs, op.outputs, strict=True)
            },
            **tensors,
        }

    def write(self, plan: Plan) -> tuple[list[Any], list[Any]]:
        """Gives the results and the targets."""
        survey = plan.survey
        for stage in range(-1, len(plan.clusters)):
            if stage >= 0 and (code := plan.codes[stage]):
                self._cluster(plan.clusters[stage], survey.clusters[stage], code)
            for node in survey.outside(stage):
                self._node(node)
        for node in survey.reasons:
            for place, tensor in enumerate(node.inputs):
                if tensor.node.op.endswith("NextIteration"):
                    self._operations[node]._update_input(place, self._tensor(tensor))
        return list(map(self._tensor, plan.body.results)), self._waits(plan.body.targets)

    def copy(self, nodes: Iterable[Node], results: Iterable[Tensor]) -> tuple[list[Any], list[Any]]:
        """Writes nodes as they are. Gives the results, and the operations."""
        operations = self._waits(nodes)
        return list(map(self._tensor, results)), operations

    def _tensor(self, tensor: Tensor) -> Any:
        if tensor not in self._tensors:
            self._node(tensor.node)
        return self._tensors[tensor]

    def _waits(self, nodes: Iterable[Node]) -> list[Any]:
        """An argument is there before anything runs."""
        return list(dict.fromkeys(self._node(node) for node in nodes if node.op != ARGUMENT))

    def _node(self, node: Node) -> Any:
        if node not in self._operations:
            inputs = [
                self._tensor(node.inputs[0] if one.node.op.endswith("NextIteration") else one)
                for one in node.inputs
            ]
            attrs = node.typed_attrs() | self._functions(node)
            with (
                self._graph.control_dependencies(self._waits(node.controls)),
                self._graph.device(node.device or None),
            ):
                operation = self._graph.create_op(node.op, inputs, name=_valid(node.name), attrs=attrs)
            self._operations[node] = operation
            self._tensors |= zip(node.outputs, operation.outputs, strict=True)
        return self._operations[node]

    def _functions(self, node: Node) -> dict[str, Any]:
        """The attributes that name its bodies."""
        if node.op in CALLS and node.typed_attrs()["Tin"] == node.attrs["Tin"]:
            return {}
        kept = {"_XlaMustCompile": True} if node.op in CALLS else {}
        functions = [write_function(body, self._plans.get(body), kept) for body in node.bodies]
        for function in functions:
            self._graph._add_function_recursive(function)
        names = [{"name": function.name} for function in functions]
        if node.op.endswith("Case"):
            return {"branches": tf.compat.v1.AttrValue(list={"func": names})}
        attrs = (
            ("cond", "body")
            if node.op in LOOPS
            else ("f",)
            if node.op in CALLS
            else ("then_branch", "else_branch")
        )
        return {attr: tf.compat.v1.AttrValue(func=name) for attr, name in zip(attrs, names, strict=False)}

    def _cluster(self, cluster: Cluster, members: Sequence[Node], code: Compiled | Deferred) -> None:
        inputs, inside = list(map(self._tensor, cluster.inputs)), set(cluster.nodes)
        awaited = [one for node in members for one in node.controls if one not in inside]
        dtypes = [tensor.dtype for tensor in cluster.outputs]

        def run(number: Any) -> Any:
            return _call("SuppleCluster", number, inputs, {"Tout": type_attr(*dtypes, as_list=True)})

        def run_as_written() -> list[Any]:
            writer = Writer({}, dict(zip(cluster.inputs, inputs, strict=True)), {})
            writer._operations = dict.fromkeys(awaited, tf.no_op())
            results, operations = writer.copy(cluster.nodes, cluster.outputs)
            with tf.control_dependencies(operations):
                return [*results, tf.constant(True)]

        def run_chosen() -> list[Any]:
            with tf.control_dependencies([operation := run(chosen)]):
                return [*operation.outputs, tf.constant(True)]

        with self._graph.control_dependencies(self._waits(awaited)), self._graph.device("/device:CPU:0"):
            if isinstance(code, Compiled):
                outputs = (operation := run(code.code.number)).outputs
            else:
                chosen = _call("SuppleChoose", code.chooser.number, inputs, {}).outputs[0]
                *outputs, done = tf.cond(chosen >= 0, run_chosen, run_as_written)
                operation = done.op
        self._operations |= dict.fromkeys(members, operation)
        self._tensors |= zip(cluster.outputs, outputs, strict=True)


def _valid(name: str) -> str:
    return "n/" + name.replace(":", "_")


def _call(op: str, number: Any, inputs: list[Any], attrs: dict[str, Any]) -> Any:
    attrs = {"Tin": type_attr(*(one.dtype.base_dtype for one in inputs), as_list=True), **attrs}
    operands = [tf.convert_to_tensor(number, tf.int64), *inputs]
    dtypes = [one.dtype.base_dtype for one in operands]
    return tf.compat.v1.get_default_graph().create_op(op, operands, input_types=dtypes, attrs=attrs)


def write_function(body: Body, plan: Plan | None, attrs: Mapping[str, Any], function_type: Any = None) -> Any:
    """An `AtomicFunction`. Without a plan, it has the body's nodes as they are."""
    name = f"{PREFIX}_{next(_numbers)}"
    with tf.init_scope(), tf.Graph().as_default(), FuncGraph(name).as_default() as graph:
        graph.inputs = [tf.compat.v1.placeholder(node.dtypes[0]) for node in body.arguments]
        arguments = {node.outputs[0]: one for node, one in zip(body.arguments, graph.inputs, strict=True)}
        writer = Writer(plan.inner if plan else {}, arguments, {})
        results, targets = writer.write(plan) if plan else writer.copy(body.nodes, body.results)
        graph.outputs, graph.control_outputs = [tf.identity(one) for one in results], targets
        graph.structured_input_signature, graph.structured_outputs = ((), {}), list(graph.outputs)
    return from_func_graph(name, graph, dict(attrs), function_type)
