"""A callable that is traced once for all sizes, and compiled."""

import functools
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from supple._adapters.reports import Explanation, listening
from supple._errors import InputError
from supple.tensorflow._nodes import PartialShape, partial_shape
from supple.tensorflow._open_sizes import open_sizes
from supple.tensorflow._switch import marked, options_text

_Shapes = list[PartialShape]


class _Held:
    """An argument that is told from others by its identity."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __hash__(self) -> int:
        return id(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Held) and other._value is self._value


def _is_data(leaf: object) -> bool:
    return isinstance(leaf, tf.Tensor | np.ndarray | np.generic) and leaf.dtype != tf.resource


def _kind(leaf: Any) -> Hashable:
    """All that a trace may assume of an argument, but its sizes."""
    if _is_data(leaf):
        return leaf.dtype, leaf.shape.rank
    # Unlike the numbers, their texts tell 0.0 from -0.0, and 1 from True.
    return repr(leaf) if isinstance(leaf, bool | int | float | complex | str | bytes | None) else _Held(leaf)


def _composite_type(leaf: Any) -> Any:
    """A ragged or sparse tensor is put together again with the sizes that its type states."""
    return None if isinstance(leaf, tf.Variable) else getattr(leaf, "_type_spec", None)


def _leaves(structure: Any) -> list[Any]:
    """Ragged and sparse tensors are taken apart, and variables are not."""
    return [
        part
        for leaf in tf.nest.flatten(structure)
        for part in (
            [leaf] if isinstance(leaf, tf.Variable) else tf.nest.flatten(leaf, expand_composites=True)
        )
    ]


def _with_leaves(structure: Any, leaves: Iterator[Any]) -> Any:
    def rebuild(leaf: Any) -> Any:
        if isinstance(leaf, tf.Variable):
            return next(leaves)
        parts = [next(leaves) for _ in tf.nest.flatten(leaf, expand_composites=True)]
        return tf.nest.pack_sequence_as(leaf, parts, expand_composites=True)

    return tf.nest.map_structure(rebuild, structure)


def _openings(tensors: Sequence[Any]) -> Iterator[_Shapes]:
    """Ever fewer open sizes: all; all but the features; the batch; none."""
    shapes = [partial_shape(tensor.shape) for tensor in tensors]
    if tf.executing_eagerly():
        tests: list[Callable[[Any, int], bool]] = [
            lambda tensor, axis: True,
            lambda tensor, axis: axis == 0 or axis < tensor.shape.rank - 1 or not tensor.dtype.is_floating,
            lambda tensor, axis: axis == 0,
        ]
        for is_open in tests:
            yield [
                [None if is_open(tensor, axis) else size for axis, size in enumerate(shape or [])]
                for tensor, shape in zip(tensors, shapes, strict=True)
            ]
    yield shapes


def _fits(shapes: _Shapes, tensors: Sequence[Any]) -> bool:
    return len(shapes) == len(tensors) and all(
        shape is None
        or (
            len(shape) == tensor.shape.rank
            and all(size in (None, own) for size, own in zip(shape, tensor.shape, strict=True))
        )
        for shape, tensor in zip(shapes, tensors, strict=True)
    )


def _results_agree(first: Any, second: Any) -> bool:
    return len(first.outputs) == len(second.outputs) and all(
        one.dtype == other.dtype and one.shape.is_compatible_with(other.shape)
        for one, other in zip(first.outputs, second.outputs, strict=True)
    )


@dataclass(frozen=True)
class _Trace:
    shapes: _Shapes
    concrete: Any


class Function:
    """From `supple.tensorflow.function`."""

    autograph_info__ = None  # With this attribute, AutoGraph calls it as it is.

    def __init__(
        self,
        function: Callable[..., Any],
        options: str,
        signature: Any = None,
        declared: _Shapes | None = None,
        is_built: Callable[[], bool] = lambda: False,
    ) -> None:
        """`declared` has the shapes to try first. `is_built` tells that a trace will make no weights."""
        functools.update_wrapper(self, function, updated=())
        self._function, self._options, self._declared = function, options, declared
        self._is_built = is_built
        self._signed = None if signature is None else marked(function, options, signature)
        self._traces: dict[Hashable, list[_Trace]] = {}
        self._lock = threading.RLock()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if self._signed is not None:
            return self._signed(*arguments, **keywords)
        call = arguments, keywords
        leaves = [
            tf.convert_to_tensor(one) if isinstance(one, np.ndarray | np.generic) else one
            for one in _leaves(call)
        ]
        tensors = list(filter(_is_data, leaves))
        layout = repr(tf.nest.map_structure(_composite_type, call))
        with self._lock:
            traces = self._traces.setdefault((layout, *map(_kind, leaves)), [])
            trace = next((one for one in traces if _fits(one.shapes, tensors)), None)
            if trace is None:
                traces.append(trace := self._trace(call, leaves))
        return trace.concrete(*tensors)

    def __get__(self, instance: object, _owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def _trace(self, call: Any, leaves: list[Any]) -> _Trace:
        tensors = list(filter(_is_data, leaves))

        def traced(*symbolic: Any) -> Any:
            given = iter(symbolic)
            arguments, keywords = _with_leaves(
                call, (next(given) if _is_data(one) else one for one in leaves)
            )
            return self._function(*arguments, **keywords)

        def attempt(shapes: _Shapes) -> _Trace:
            specs = [
                tf.TensorSpec(shape, tensor.dtype) for shape, tensor in zip(shapes, tensors, strict=True)
            ]
            return _Trace(shapes, marked(traced, self._options).get_concrete_function(*specs))

        *wider, exact = _openings(tensors)
        # What the function builds on its first call must come from real sizes.
        fixed = None if self._is_built() else attempt(exact)
        for shapes in [self._declared] if self._declared and _fits(self._declared, tensors) else wider:
            try:
                with open_sizes():
                    opened = attempt(shapes)
            except Exception:  # The exact attempt raises whatever has nothing to do with open sizes.
                continue
            if fixed is None or _results_agree(opened.concrete, fixed.concrete):
                return opened
        return fixed or attempt(exact)


def function(f: Any = None, /, *, input_signature: Any = None, **options: Any) -> Any:
    """Compiles a callable or a Keras model, once for all sizes. It serves as a decorator too.

    Args:
        f: A callable that `tf.function` takes, a `tf.function`, or a Keras model or layer.
        input_signature: As for `tf.function`. By default, every size that the code allows is left open.
        **options: `strict=True` forbids fallback. `device`, `threads`, `winograd` and `cublas` are as for
            `supple.compile`.
    """
    text = options_text(options)
    if f is None:
        return functools.partial(function, input_signature=input_signature, **options)
    if not callable(f):
        raise InputError(f"function takes a callable or a Keras model, not {type(f).__name__}")
    from supple.tensorflow._keras import KerasModel, is_layer  # It builds on this module.

    if is_layer(f):
        return KerasModel(f.__wrapped__ if type(f) is KerasModel else f, text, input_signature)
    signature = getattr(f, "input_signature", None) if input_signature is None else input_signature
    is_traced = isinstance(f, tf.types.experimental.PolymorphicFunction) and type(f).__name__ == "Function"
    return Function(f.python_function if is_traced else f, text, signature)


def explain(f: Any, /, *arguments: Any, **keywords: Any) -> Explanation:
    """Compiles and calls a callable or a Keras model once, and lists its clusters and each fallback."""
    with listening() as explanation:
        function(getattr(f, "__wrapped__", f) if isinstance(f, Function) else f)(*arguments, **keywords)
    return explanation
