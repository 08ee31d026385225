"""Lets code that reads `x.shape` be traced once for all sizes.

In TensorFlow an open size reads as None, which is silently wrong in `table[: x.shape[1]]`. While Supple
traces, the user's code reads it as a scalar tensor. TensorFlow's and Keras's own code still reads None, which
it expects.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.ops import SymbolicTensor

_LIBRARIES = ("tensorflow.", "keras.", "tf_keras.", "supple.")
_is_tracing: ContextVar[bool] = ContextVar("is_tracing", default=False)
_static_shape = SymbolicTensor.shape


def _is_asked_by_user() -> bool:
    """Of the caller's caller. AutoGraph makes the user's calls on their behalf."""
    frame: Any = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tensorflow.python.autograph."):
        frame = frame.f_back
    return not frame.f_globals.get("__name__", "").startswith(_LIBRARIES)


class _OpenShape(tf.TensorShape):  # type: ignore[misc]
    def __init__(self, tensor: Any, axes: range | None = None) -> None:
        whole = _static_shape.fget(tensor).as_list()
        self._tensor, self._axes = tensor, range(len(whole)) if axes is None else axes
        super().__init__([whole[axis] for axis in self._axes])

    def _sizes(self) -> list[Any]:
        known = zip(self._axes, super().as_list(), strict=True)
        return [tf.shape(self._tensor)[axis] if size is None else size for axis, size in known]

    def __getitem__(self, key: Any) -> Any:
        if not _is_asked_by_user():
            return super().__getitem__(key)
        return _OpenShape(self._tensor, self._axes[key]) if isinstance(key, slice) else self._sizes()[key]

    def __iter__(self) -> Any:
        return iter(self._sizes()) if _is_asked_by_user() else super().__iter__()

    def as_list(self) -> Any:
        return self._sizes() if _is_asked_by_user() else super().as_list()

    def _refuse(self, *_: Any) -> Any:
        raise ValueError("the code needs the value of a size")

    def __eq__(self, other: object) -> Any:
        return self._refuse() if _is_asked_by_user() else super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return self._refuse() if _is_asked_by_user() else not super().__eq__(other)

    def num_elements(self) -> Any:
        return (
            self._refuse() if _is_asked_by_user() and not self.is_fully_defined() else super().num_elements()
        )

    __hash__ = tf.TensorShape.__hash__


def _shape(tensor: Any) -> Any:
    shape = _static_shape.fget(tensor)
    is_open = _is_tracing.get() and shape.rank is not None and not shape.is_fully_defined()
    return _OpenShape(tensor) if is_open and _is_asked_by_user() else shape


@contextmanager
def open_sizes() -> Iterator[None]:
    SymbolicTensor.shape, SymbolicTensor.get_shape = property(_shape), _shape
    token = _is_tracing.set(True)
    try:
        yield
    finally:
        _is_tracing.reset(token)
