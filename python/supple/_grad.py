"""Gradients of models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from supple import _native
from supple._engine import engine_of
from supple._errors import InputError, UnsupportedError
from supple._forks import compiling
from supple._lineage import Lineage, Request
from supple._model import Model
from supple._names import encode_all
from supple._sources import ModelLike, origin_of


def lineage_of(model: Model | ModelLike, keywords: dict[str, Any]) -> Lineage:
    if not isinstance(model, Model):
        return Lineage(origin_of(model).settled()).with_keywords(keywords)
    if model._lineage is None:
        raise UnsupportedError(
            "a model that was loaded, unpickled or taken from PyTorch has only its code: pass the ONNX model"
        )
    return model._lineage.with_keywords(keywords)


def grad(
    model: Model | ModelLike,
    wrt: str | Sequence[str] | None = None,
    *,
    outputs: str | Sequence[str] | None = None,
    **options: Any,
) -> Model:
    """Compiles the gradient of a model or a kernel, once for every input shape.

    The result takes the model's inputs and then `grad_<output>` for each float output, and gives
    `grad_<name>` for each of `wrt`. It can be differentiated in turn.

    Args:
        model: A compiled model, or what `supple.compile` takes.
        wrt: The names of inputs or weights. By default, every float input.
        outputs: The outputs that have a gradient to pass back. By default, all that are floats.
        **options: The keywords of `supple.compile`. A compiled model's own are the defaults.

    Raises:
        UnsupportedError: A node on the way cannot be differentiated. The message names it.
        InputError: A name is wrong.
        ModelError: The model's file has changed since it was compiled.
    """
    lineage = lineage_of(model, options)
    request = Request(encode_all(wrt, "wrt"), encode_all(outputs, "outputs"))
    if (wrt is not None and not request.wrt) or (outputs is not None and not request.outputs):
        raise InputError("wrt and outputs must each have a name, or be left out")
    settings = lineage.options()
    with compiling():
        source = lineage.open()
        lineage = replace(lineage, digest=source.digest(), requests=(*lineage.requests, request))
        variant = _native.build_gradient(source, list(lineage.requests), settings)
    return Model(engine_of(variant, settings), lineage)
