"""A Keras model whose calls, training and prediction are compiled."""

import functools
import sys
from typing import Any

import tensorflow as tf

from supple._errors import UnsupportedError
from supple.tensorflow._function import Function
from supple.tensorflow._nodes import PartialShape
from supple.tensorflow._switch import enabled_here

_COMPILED_METHODS = ("fit", "evaluate", "predict", "train_on_batch", "test_on_batch", "predict_on_batch")


def is_layer(candidate: object) -> bool:
    return "keras" in sys.modules and isinstance(candidate, sys.modules["keras"].layers.Layer)


def declared_inputs(model: Any) -> list[Any]:
    """Only a functional or a sequential model has any."""
    backend = sys.modules["keras"].backend.backend()
    if backend != "tensorflow":
        raise UnsupportedError(f"Keras runs on {backend}, and this needs KERAS_BACKEND=tensorflow")
    return list(getattr(model, "inputs", None) or [])


class KerasModel:
    """From `supple.tensorflow.function`. It has the attributes of the model, and shares its weights."""

    def __init__(self, model: Any, options: str, signature: Any) -> None:
        declared: list[PartialShape] = [[None, *one.shape[1:]] for one in declared_inputs(model) if one.shape]
        vars(self).update(
            __wrapped__=model, _options=options, _function=Function(model, options, signature, declared)
        )

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        keras, model = sys.modules["keras"], self.__wrapped__
        if any(isinstance(leaf, keras.KerasTensor) for leaf in tf.nest.flatten((arguments, keywords))):
            from supple.tensorflow._layer import CompiledLayer  # Only now, since it imports Keras.

            return CompiledLayer(model, self._function)(*arguments, **keywords)
        if not model.built:  # Its weights must come from real sizes.
            tf.function(model).get_concrete_function(*arguments, **keywords)
        return self._function(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        found = (
            getattr(vars(self)["__wrapped__"], name)
            if "__wrapped__" in vars(self)
            else object.__getattribute__(self, name)
        )
        if name not in _COMPILED_METHODS:
            return found

        @functools.wraps(found)
        def compiled(*arguments: Any, **keywords: Any) -> Any:
            with enabled_here(self._options):
                return found(*arguments, **keywords)

        return compiled

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)
