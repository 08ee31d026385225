"""Which of TensorFlow's calls Supple takes over.

Every `tf.function`, and each of its gradients, ends in a call of an `AtomicFunction`. That call is redirected
to a rewritten copy. The original stays as it was traced, so it can be differentiated, nested and saved.
"""

import json
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import chain
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction

from supple._adapters import fallback
from supple._adapters.compiling import KEYWORDS
from supple._adapters.reports import Fallback, report
from supple.tensorflow import _sessions
from supple.tensorflow._nodes import Body, partial_shape
from supple.tensorflow._planning import plan_of
from supple.tensorflow._reading import Reader, is_for_xla
from supple.tensorflow._variables import only_reads, settle_variables
from supple.tensorflow._writing import write_function

# A function asks for Supple by a mark in its name, which its gradients inherit. Each has its options here.
_marks: dict[str, str] = {}
_KEPT_ATTRS = ("experimental_ints_on_device", "shared_rendezvous")
_everywhere: str | None = None
_here: ContextVar[str | None] = ContextVar("options", default=None)
_lock = threading.RLock()
_call_as_traced = AtomicFunction.call_flat


def options_text(options: Mapping[str, Any]) -> str:
    """Checks them."""
    fallback.read_settings(options, ["strict"], KEYWORDS)
    return json.dumps(options, sort_keys=True, default=int)


@cache
def _settings_of(text: str) -> fallback.Settings:
    return fallback.read_settings(json.loads(text), ["strict"], KEYWORDS)


def enable(**options: Any) -> None:
    """From now on Supple compiles every `tf.function`, Keras's `predict` and `fit`, and sessions' calls.

    The options are those of `function`.
    """
    global _everywhere
    _everywhere = options_text(options)
    _sessions.redirect(_settings_of(_everywhere))


def disable() -> None:
    """Undoes `enable`. What came from `function` stays compiled."""
    global _everywhere
    _everywhere = None
    _sessions.redirect(None)


@contextmanager
def enabled_here(options: str) -> Iterator[None]:
    """For this thread's functions."""
    token = _here.set(options)
    try:
        yield
    finally:
        _here.reset(token)


def marked(function: Callable[..., Any], options: str, input_signature: Any = None) -> Any:
    """A `tf.function` that Supple compiles, with or without `enable`."""
    traced = tf.function(function, input_signature=input_signature)
    traced._name = f"supple_{zlib.crc32(options.encode()):08x}"
    _marks[traced._name] = options
    return traced


def read_function(definition: Any, arguments: Sequence[Any]) -> Body:
    """The handles among `arguments` tell the shapes of their variables."""
    body = Reader(context.context().get_function_def).function(definition)
    for node, argument in zip(body.arguments, arguments, strict=True):
        held = getattr(getattr(argument, "_handle_data", None), "shape_and_type", [])
        if node.dtypes[0] == tf.resource and len(held) == 1:
            node.shape, node.variable_dtype = partial_shape(held[0].shape), tf.as_dtype(held[0].dtype)
    settle_variables(body)
    return body


def _mark_of(function: Any) -> str | None:
    """Its own, or that of a function that it calls."""
    if "_supple_mark" not in vars(function):
        own = (options for mark, options in list(_marks.items()) if mark.encode() in function.name)
        inherited = (_mark_of(child) for child in function.children if isinstance(child, AtomicFunction))
        function._supple_mark = next(filter(None, chain(own, inherited)), None)
    mark: str | None = function._supple_mark
    return mark


def _report_whole(function: Any, options: str, reason: str) -> None:
    fallbacks = [Fallback("PartitionedCall", reason, function.cached_definition.signature.name)]
    fallback.refuse_if_strict(_settings_of(options), "TensorFlow", fallbacks)
    if reason not in (reported := vars(function).setdefault("_supple_reported", set())):
        reported.add(reason)
        report([], fallbacks)


def _rewritten(function: Any, options: str, arguments: Sequence[Any]) -> Any:
    definition = function.cached_definition
    if len(arguments) != len(definition.signature.input_arg):
        return None
    if is_for_xla(definition.attr):
        _report_whole(function, options, "it has jit_compile=True")
        return None
    body = read_function(definition, arguments)
    handles = [] if only_reads(body) else [at for at, one in enumerate(arguments) if one.dtype == tf.resource]
    plan = plan_of(body, _settings_of(options))
    if plan.is_idle:
        return None
    attrs = {name: value for name, value in definition.attr.items() if name in _KEPT_ATTRS}
    rewritten = write_function(body, plan, attrs, function.function_type)
    rewritten._supple_plan, rewritten._supple_handles = plan, handles
    return rewritten


def _call(function: Any, *arguments: Any) -> Any:
    options = (_mark_of(function) or _here.get() or _everywhere) if tf.executing_eagerly() else None
    if options is None:
        return _call_as_traced(function, *arguments)
    copies = vars(function).setdefault("_supple_copies", {})
    if options not in copies:
        with _lock:
            if options not in copies:
                copies[options] = _rewritten(function, options, arguments)
    copy = copies[options]
    if copy and len({id(arguments[at]) for at in copy._supple_handles}) < len(copy._supple_handles):
        _report_whole(function, options, "it changes variables, and two of them are the same")
        copy = None
    return _call_as_traced(copy or function, *arguments)


AtomicFunction.call_flat = _call
