"""A Keras model whose calls, training and prediction are compiled."""

import functools
import sys
from itertools import compress
from typing import Any

import tensorflow as tf
from tensorflow.python.autograph.impl.api import autograph_artifact

from supple._errors import UnsupportedError
from supple.tensorflow._function import Function
from supple.tensorflow._nodes import PartialShape
from supple.tensorflow._switch import enabled_here

_COMPILED_METHODS = ("fit", "evaluate", "predict", "train_on_batch", "test_on_batch", "predict_on_batch")
# Keras hangs these on tensors.
_NOTES = ("_keras_mask", "_keras_logits")


def is_layer(candidate: object) -> bool:
    return "keras" in sys.modules and isinstance(candidate, sys.modules["keras"].layers.Layer)


def declared_inputs(model: Any) -> list[Any]:
    """Only a functional or a sequential model has any."""
    backend = sys.modules["keras"].backend.backend()
    if backend != "tensorflow":
        raise UnsupportedError(f"Keras runs on {backend}, and this needs KERAS_BACKEND=tensorflow")
    return list(getattr(model, "inputs", None) or [])


@autograph_artifact  # type: ignore[untyped-decorator]
def _notes_on(structure: Any) -> list[dict[str, Any]]:
    return [
        {name: note for name in _NOTES if (note := getattr(leaf, name, None)) is not None}
        for leaf in tf.nest.flatten(structure)
    ]


@autograph_artifact  # type: ignore[untyped-decorator]
def _attach(structure: Any, notes: list[dict[str, Any]]) -> None:
    for leaf, own in zip(tf.nest.flatten(structure), notes, strict=True):
        for name, note in own.items():
            setattr(leaf, name, note)


def _call_context() -> Any:
    """That of the layer whose call is under way, or None."""
    return sys.modules["keras"].src.backend.common.global_state.get_global_attribute("current_call_ctx")


@autograph_artifact  # type: ignore[untyped-decorator]
def _take_losses(model: Any) -> list[Any]:
    """Those that its layers have added in this trace."""
    graph, losses = tf.compat.v1.get_default_graph(), list[Any]()
    for layer in model._flatten_layers():
        is_new = [tf.is_symbolic_tensor(loss) and loss.graph is graph for loss in layer._losses]
        losses += compress(layer._losses, is_new)
        layer._losses[:] = compress(layer._losses, [not one for one in is_new])
    return losses


def _call_whole(model: Any, call: Any, notes: Any, _state: str) -> Any:
    """What Keras passes beside the tensors crosses the trace as further tensors."""
    _attach(call, notes)
    outputs = model(*call[0], **call[1])
    return outputs, _notes_on(outputs), _take_losses(model)


class KerasModel:
    """From `supple.tensorflow.function`. It passes for the model, and has its attributes and its weights."""

    autograph_info__ = Function.autograph_info__

    def __init__(self, model: Any, options: str, signature: Any) -> None:
        declared: list[PartialShape] = [[None, *one.shape[1:]] for one in declared_inputs(model) if one.shape]
        function = (
            Function(model, options, signature)
            if signature is not None
            else Function(functools.partial(_call_whole, model), options, None, declared, lambda: model.built)
        )
        vars(self).update(
            __wrapped__=model, _options=options, _signature=signature, _function=function, _all_layers=[]
        )

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """So Keras tracks it as a layer, and saves it as the model."""
        return self.__wrapped__.__class__

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        model, call, context = self.__wrapped__, (arguments, keywords), _call_context()
        if any(isinstance(leaf, sys.modules["keras"].KerasTensor) for leaf in tf.nest.flatten(call)):
            return self._join_model(model(*arguments, **keywords))
        if self._signature is not None:
            return self._function(*arguments, **keywords)
        if context is None:
            for layer in self._all_layers:
                layer._losses[:] = []
        # A trace holds for these too, which are not among the arguments.
        inherited = {
            name: one for name, one in getattr(context, "__dict__", {}).items() if name != "entry_layer"
        }
        state = (
            repr(inherited),
            bytes(layer._trainable for layer in self._all_layers or model._flatten_layers()),
        )
        outputs, notes, losses = self._function(call, _notes_on(call), repr(state))
        if not self._all_layers:
            self._all_layers.extend(model._flatten_layers())
        _attach(outputs, notes)
        if losses:
            model.add_loss(losses)
        return outputs

    def _join_model(self, outputs: Any) -> Any:
        """Takes the model's place in the node of a functional model that has given these."""
        self._inbound_nodes[-1].operation = self
        for output in self._inbound_nodes[-1].outputs:
            output._keras_history = output._keras_history._replace(operation=self)
        return outputs

    def __reduce_ex__(self, _protocol: Any) -> Any:
        return KerasModel, (self.__wrapped__, self._options, self._signature)

    def __dir__(self) -> list[str]:
        return dir(self.__wrapped__)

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
