"""Calls of `tf.compat.v1.Session`.

A session runs only nodes of its own graph, so the rewritten ones are added there. They are left out of the
graph's `GraphDef`, so what a program saves does not need Supple.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf
from tensorflow.python.client.session import BaseSession

from supple._adapters.fallback import Settings
from supple.tensorflow._nodes import partial_shape
from supple.tensorflow._planning import Plan, plan_of
from supple.tensorflow._reading import Reader
from supple.tensorflow._variables import settle_variables
from supple.tensorflow._writing import PREFIX, Writer

_settings: Settings | None = None
_lock = threading.RLock()
_run_as_built: Any = BaseSession._do_run
_whole_graph_def: Any = tf.Graph._as_graph_def


@dataclass(frozen=True)
class _Rewritten:
    plan: Plan
    targets: list[Any]
    fetches: list[Any]


def _rewrite(
    graph: Any, feeds: list[Any], targets: list[Any], fetches: list[Any], settings: Settings
) -> _Rewritten:
    body, existing = Reader(lambda name: graph._get_function(name).cached_definition).graph(
        feeds, fetches, targets
    )
    for node in existing:
        if node.op == "VarHandleOp":
            node.shape, node.variable_dtype = (
                partial_shape(node.attr("shape")),
                tf.as_dtype(node.attr("dtype")),
            )
    settle_variables(body)
    plan = plan_of(body, settings)
    if plan.is_idle:
        return _Rewritten(plan, targets, fetches)
    was_finalized, functions = graph.finalized, set(graph._functions)
    graph._unsafe_unfinalize()
    try:
        with (
            graph.as_default(),
            graph.name_scope(f"{PREFIX}/"),
            graph.control_dependencies(None),
            graph.device(None),
        ):
            fed = {node.outputs[0]: tensor for node, tensor in zip(body.arguments, feeds, strict=True)}
            kept = {node: operation for node, operation in existing.items() if node.op == operation.type}
            results, effects = Writer(plan.inner, fed, kept).write(plan)
    finally:
        graph._supple_functions = getattr(graph, "_supple_functions", set()) | (
            set(graph._functions) - functions
        )
        if was_finalized:
            graph.finalize()
    return _Rewritten(plan, effects, results)


def _run(session: Any, handle: Any, targets: list[Any], fetches: list[Any], feeds: Any, *options: Any) -> Any:
    # A partial run and a remote session stay as they are.
    if (settings := _settings) is None or handle is not None or session.sess_str:
        return _run_as_built(session, handle, targets, fetches, feeds, *options)
    fed = [reference.deref() for reference in feeds]
    key = repr(settings), *(tuple(one.name for one in group) for group in (fed, targets, fetches))
    with _lock:
        known = session.graph._supple_calls = getattr(session.graph, "_supple_calls", {})
        if key not in known:
            known[key] = _rewrite(session.graph, fed, targets, fetches, settings)
    # Two fetches may have become one tensor, which a session gives only once.
    distinct = {one.name: one for one in known[key].fetches}
    values = _run_as_built(session, None, known[key].targets, list(distinct.values()), feeds, *options)
    by_name = dict(zip(distinct, values, strict=True))
    return [by_name[one.name] for one in known[key].fetches]


def _remove(items: Any, is_unwanted: Callable[[Any], bool]) -> None:
    for place in reversed([place for place, one in enumerate(items) if is_unwanted(one)]):
        del items[place]


def _graph_def(graph: Any, *arguments: Any, **keywords: Any) -> Any:
    definition, version = _whole_graph_def(graph, *arguments, **keywords)
    added = getattr(graph, "_supple_functions", None)
    if added is not None:
        _remove(definition.node, lambda node: node.name.startswith(f"{PREFIX}/"))
        _remove(definition.library.function, lambda function: function.signature.name in added)
    return definition, version


def redirect(settings: Settings | None) -> None:
    """None leaves the calls as they are."""
    global _settings
    _settings = settings
    if settings is not None:
        BaseSession._do_run, tf.Graph._as_graph_def = _run, _graph_def
