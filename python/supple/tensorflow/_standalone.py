"""A SavedModel or a Keras model as a `Model`, whose variables are constants and which needs no TensorFlow."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.util import nest

from supple import _native
from supple._adapters.fallback import refuse_fallbacks
from supple._adapters.partition import Role, reached
from supple._engine import engine_of
from supple._errors import Error, InputError, ModelError, UnsupportedError
from supple._forks import compiling
from supple._model import Model
from supple._names import encode, quote
from supple._options import Options
from supple.tensorflow._keras import declared_inputs, is_layer
from supple.tensorflow._nodes import Body, bypass, partial_shape
from supple.tensorflow._planning import fallback_of
from supple.tensorflow._survey import Survey
from supple.tensorflow._switch import read_function
from supple.tensorflow._translation import Translation, is_numeric
from supple.tensorflow._variables import ASSIGN, take_value


@dataclass(frozen=True)
class _Traced:
    concrete: Any
    owner: Any
    """It keeps the variables alive."""
    shares_batch: bool = False
    output_names: Sequence[str] = ()


def _load(path: str) -> Any:
    try:
        if not path.endswith(".keras"):
            return tf.saved_model.load(path)
        import keras

        # Keras would fetch a name that looks like an address.
        return keras.saving.load_model(os.path.abspath(path), compile=False)  # noqa: PTH100 (it keeps links)
    except Exception as error:  # Each kind of damage has an exception of its own.
        raise ModelError(f"cannot read {quote(path)}: {error}") from None


def _trace_keras(model: Any, options: Options) -> _Traced:
    if not (inputs := declared_inputs(model)):
        raise UnsupportedError(
            "the Keras model does not declare its inputs: compile the folder from its export()"
        )
    declared = [(one.name, [None, *one.shape[1:]]) for one in inputs]
    shapes = _shapes(declared, options, shares_batch=True)
    specs = [
        tf.TensorSpec(_fixed(shape), one.dtype, one.name) for one, shape in zip(inputs, shapes, strict=True)
    ]
    structure = getattr(model, "_functional", model).input
    call = tf.function(lambda *tensors: model(tf.nest.pack_sequence_as(structure, tensors), training=False))
    concrete, names = call.get_concrete_function(*specs), getattr(model, "output_names", [])
    is_named = isinstance(concrete.structured_outputs, list | tuple) and len(set(names)) == len(
        concrete.outputs
    )
    return _Traced(concrete, model, shares_batch=True, output_names=names if is_named else ())


def _trace(given: Any, options: Options) -> _Traced:
    model = _load(os.fsdecode(given)) if isinstance(given, str | os.PathLike) else given
    if is_layer(model):
        return _trace_keras(model, options)
    if isinstance(model, tf.types.experimental.ConcreteFunction):
        return _Traced(model, None)
    if getattr(model, "input_signature", None) is not None:
        return _Traced(model.get_concrete_function(), model)
    signatures = dict(getattr(model, "signatures", {}))
    if "serving_default" not in signatures and len(signatures) != 1:
        found = ", ".join(map(quote, signatures)) or "none"
        raise InputError(
            f'the model needs the signature "serving_default", and has {found}: compile one concrete function'
        )
    return _Traced(signatures.get("serving_default") or signatures.popitem()[1], model)


def _shapes(declared: list[tuple[str, Any]], options: Options, shares_batch: bool) -> list[list[Any]]:
    def described(shape: list[int | None]) -> list[int | bytes]:
        return [
            (b"batch" if shares_batch and axis == 0 else b"") if size is None else size
            for axis, size in enumerate(shape)
        ]

    inputs = [
        (encode(name, "a name"), None if shape is None else described(shape)) for name, shape in declared
    ]
    shapes = _native.input_shapes(inputs, options)
    if unknown := [name for (name, _), shape in zip(declared, shapes, strict=True) if shape is None]:
        raise UnsupportedError(f"the rank of input {quote(unknown[0])} is not known: state it with shapes=")
    return [shape or [] for shape in shapes]


def _fixed(shape: list[Any]) -> list[int | None]:
    return [size if isinstance(size, int) else None for size in shape]


def _drop_unseen_updates(body: Body) -> None:
    """Of variables that no output depends on, as the seed of a recurrent layer's dropout is in inference."""
    live = reached([one.node for one in body.results], lambda node: [one.node for one in node.inputs])
    unseen = {node for node in body.targets if node.op == ASSIGN and node.inputs[0].node not in live}
    body.targets = [node for node in body.targets if node not in unseen]
    body.nodes = [node for node in body.nodes if node not in unseen]
    bypass(body)


def _freeze(body: Body, captured: list[Any]) -> dict[Any, Any]:
    """The value of each argument that is a variable or a constant."""
    values = {}
    for argument, tensor in zip(body.arguments[len(body.arguments) - len(captured) :], captured, strict=True):
        if argument.variable_dtype is not None and is_numeric(argument.variable_dtype):
            take_value(body, argument, argument.variable_dtype)
            tensor = tf.raw_ops.ReadVariableOp(resource=tensor, dtype=argument.variable_dtype)
        if is_numeric(tensor.dtype):
            values[argument], argument.shape = np.asarray(tensor), partial_shape(tensor.shape)
    return values


def _output_names(concrete: Any) -> list[str]:
    paths = [
        path
        for path, leaf in nest.flatten_with_joined_string_paths(
            concrete.structured_outputs, ".", expand_composites=True
        )
        if leaf is not None
    ]
    return [path if path[:1].isidentifier() else f"output.{path}".rstrip(".") for path in paths]


def compile_standalone(given: Any, options: Options) -> Model:
    """Raises UnsupportedError, which lists them, if any nodes would need TensorFlow."""
    traced = _trace(given, options)
    concrete, captured = traced.concrete, traced.concrete.captured_inputs
    tensors = concrete.inputs[: len(concrete.inputs) - len(captured)]
    body = read_function(concrete.function_def, [*tensors, *captured])
    _drop_unseen_updates(body)
    constants = _freeze(body, captured)
    specs = [
        one
        for one in tf.nest.flatten(concrete.structured_input_signature, expand_composites=True)
        if isinstance(one, tf.TensorSpec)
    ]
    names = (
        [spec.name or tensor.op.name for spec, tensor in zip(specs, tensors, strict=True)]
        if len(specs) == len(tensors)
        else [one.op.name for one in tensors]
    )
    shapes = _shapes(
        [(name, partial_shape(one.shape)) for name, one in zip(names, tensors, strict=True)],
        options,
        traced.shares_batch,
    )
    translation = Translation(_native.Graph())
    for argument, name, shape in zip(body.arguments, names, shapes, strict=False):
        if not is_numeric(dtype := argument.dtypes[0]):
            raise UnsupportedError(f"input {quote(name)} has the type {dtype.name}")
        argument.shape = _fixed(shape)
        translation.values[argument.outputs[0]] = translation.graph.input(
            encode(name, "a name"), dtype.name, shape, False
        )
    survey = Survey(body, {}, has_own_device=True)
    reasons = {
        node: "it changes or holds state" for node, role in survey.roles.items() if role is Role.AUXILIARY
    }
    fallbacks = (fallback_of(*pair) for pair in (survey.reasons | reasons).items())
    refuse_fallbacks("these operators need TensorFlow, so the model cannot stand alone:", fallbacks)
    translation.values |= {
        node.outputs[0]: translation.graph.constant(array) for node, array in constants.items()
    }
    for node in body.nodes[len(body.arguments) :]:
        try:
            translation.build(node)
        except Error as error:
            raise type(error)(f"node {quote(node.name)} ({node.op}): {error}") from None
    for name, tensor in zip(traced.output_names or _output_names(concrete), body.results, strict=True):
        if not isinstance(value := translation.values.get(tensor), _native.Value):
            raise UnsupportedError(f"output {quote(name)} has the type {tensor.dtype.name}")
        translation.graph.output(encode(name, "a name"), value)
    with compiling():
        return Model(engine_of(_native.build_graph(translation.graph, options), options))
