"""Lets code that reads `x.shape` be traced once for all sizes.

In TensorFlow an open size reads as None, which is silently wrong in `table[: x.shape[1]]`. While Supple
traces, the user's code reads it as a scalar tensor. Wherever that would not act as Python's integer does,
the trace fails, and one with fewer open sizes is tried. TensorFlow's and Keras's own code still reads None,
which it expects.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

import tensorflow as tf
from tensorflow.python.autograph.impl.api import autograph_artifact
from tensorflow.python.autograph.operators import py_builtins
from tensorflow.python.autograph.utils import tensors
from tensorflow.python.framework.ops import SymbolicTensor

_LIBRARIES = ("tensorflow.", "keras.", "tf_keras.", "supple.")
_is_tracing: ContextVar[bool] = ContextVar("is_tracing", default=False)
_static_shape = SymbolicTensor.shape
_is_dense_tensor, _overload_of = tensors.is_dense_tensor, py_builtins.overload_of


def _acts_for_caller(frame: Any) -> bool:
    """AutoGraph makes the user's calls, and Keras has functions that only pass a shape on."""
    module, name = frame.f_globals.get("__name__", ""), frame.f_code.co_name
    return bool(
        module.startswith("tensorflow.python.autograph.")
        or (module.startswith("keras.") and name in ("shape", "int_shape"))
    )


def _is_asked_by_user() -> bool:
    """Of the caller's caller."""
    frame: Any = sys._getframe(2)
    while frame.f_back and _acts_for_caller(frame):
        frame = frame.f_back
    return not frame.f_globals.get("__name__", "").startswith(_LIBRARIES)


def _refuse() -> NoReturn:
    raise ValueError("the code needs the value of a size")


class _OpenSize(SymbolicTensor):  # type: ignore[misc]
    """A tensor that would be an integer or a truth of Python's if the sizes were fixed."""

    __hash__ = SymbolicTensor.__hash__

    def __str__(self) -> str:
        return _refuse() if _is_asked_by_user() else str(super().__str__())


def _as_size(tensor: Any) -> Any:
    tensor.__class__ = _OpenSize
    return tensor


def _require_fit(first: Any, second: Any) -> None:
    product = tf.cast(first, tf.int64) * tf.cast(second, tf.int64)
    tf.raw_ops.Assert(condition=tf.abs(product) < 2**31, data=["a product of sizes does not fit in int32"])


def _operator(name: str, is_exact: bool) -> Callable[..., Any]:
    plain = getattr(SymbolicTensor, f"__{name}__")

    def operate(size: Any, *others: Any) -> Any:
        if not _is_asked_by_user() or any(tf.is_tensor(one) and type(one) is not _OpenSize for one in others):
            return plain(size, *others)
        if not is_exact or not all(isinstance(one, int | _OpenSize) for one in others):
            _refuse()
        if name in ("mul", "rmul"):
            _require_fit(size, *others)
        return _as_size(plain(size, *others))

    return operate


for _name in ("add", "sub", "mul", "floordiv", "mod", "truediv", "pow"):
    for _side in ("", "r"):
        setattr(_OpenSize, f"__{_side}{_name}__", _operator(_side + _name, _name not in ("truediv", "pow")))
for _name in ("neg", "abs", "eq", "ne", "lt", "le", "gt", "ge", "and", "or", "invert"):
    setattr(_OpenSize, f"__{_name}__", _operator(_name, _name != "invert"))


class _OpenShape(tf.TensorShape):  # type: ignore[misc]
    def __init__(self, tensor: Any, axes: range | None = None) -> None:
        whole = _static_shape.fget(tensor).as_list()
        self._tensor, self._axes = tensor, range(len(whole)) if axes is None else axes
        super().__init__([whole[axis] for axis in self._axes])

    def _sizes(self) -> list[Any]:
        known = zip(self._axes, super().as_list(), strict=True)
        return [_as_size(tf.shape(self._tensor)[axis]) if size is None else size for axis, size in known]

    def __getitem__(self, key: Any) -> Any:
        if not _is_asked_by_user():
            return super().__getitem__(key)
        return _OpenShape(self._tensor, self._axes[key]) if isinstance(key, slice) else self._sizes()[key]

    def __iter__(self) -> Any:
        return iter(self._sizes()) if _is_asked_by_user() else super().__iter__()

    def as_list(self) -> Any:
        return self._sizes() if _is_asked_by_user() else super().as_list()

    def _may_equal(self, other: object) -> bool:
        return not isinstance(other, tf.TensorShape) or other.rank == self.rank

    def __eq__(self, other: object) -> Any:
        return _refuse() if self._may_equal(other) and _is_asked_by_user() else super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return _refuse() if self._may_equal(other) and _is_asked_by_user() else not super().__eq__(other)

    def is_compatible_with(self, other: Any) -> Any:
        return _refuse() if _is_asked_by_user() else super().is_compatible_with(other)

    @property
    def dims(self) -> Any:
        return _refuse() if _is_asked_by_user() else super().dims

    def num_elements(self) -> Any:
        return _refuse() if _is_asked_by_user() and not self.is_fully_defined() else super().num_elements()

    __hash__ = tf.TensorShape.__hash__


def _shape(tensor: Any) -> Any:
    shape = _static_shape.fget(tensor)
    if not _is_tracing.get() or shape.is_fully_defined() or not _is_asked_by_user():
        return shape
    return _refuse() if shape.rank is None else _OpenShape(tensor)


# Converted by AutoGraph, these would not see who asks.
for _method in (_OpenShape.as_list, _OpenShape.is_compatible_with, _OpenShape.num_elements, _shape):
    autograph_artifact(_method)


def _builtin(function: Any) -> Any:
    """AutoGraph's version of a function of Python's would turn `range(size)` into a loop of the graph."""
    if not _is_tracing.get() or (overload := _overload_of(function)) is function:
        return _overload_of(function)

    def call(*arguments: Any, **keywords: Any) -> Any:
        if function is not print and any(type(one) is _OpenSize for one in arguments):
            return arguments[0] if function is int and arguments[0].dtype.is_integer else _refuse()
        result = overload(*arguments, **keywords)
        is_length = function is len and isinstance(arguments[0], SymbolicTensor) and tf.is_tensor(result)
        return _as_size(result) if is_length else result

    return call


@contextmanager
def open_sizes() -> Iterator[None]:
    SymbolicTensor.shape, SymbolicTensor.get_shape = property(_shape), _shape
    # So `if` and `while` ask a size for its truth, which fails. Tracing both sides would run both in Python.
    tensors.is_dense_tensor = lambda one: type(one) is not _OpenSize and _is_dense_tensor(one)
    py_builtins.overload_of = _builtin
    token = _is_tracing.set(True)
    try:
        yield
    finally:
        _is_tracing.reset(token)
