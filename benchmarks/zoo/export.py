"""Writes one network as ONNX: `python -m benchmarks.zoo.export NAME EXPORTER PATH`, run by the store."""

import inspect
import sys
from pathlib import Path
from typing import Any

import torch

from benchmarks.zoo.catalogue import MODELS, make_feeds
from benchmarks.zoo.networks import build_network
from benchmarks.zoo.signatures import Sizes

# Tracing bakes in a size of 1, an equality between sizes and a mask without padding, so this has none.
_EXAMPLE_SIZES = Sizes(batch=2, length=13, past=7, height=160, width=192, padded=True, source=19)

# The first opset with LayerNormalization, and one before Gelu: what most models in the wild use.
_TORCHSCRIPT_OPSET = 17


def export(name: str, dynamo: bool, path: Path) -> None:
    network = build_network(name)
    signature = MODELS[name].signature
    inputs, outputs = signature.inputs(), signature.outputs()
    example = tuple(map(torch.from_numpy, make_feeds(name, _EXAMPLE_SIZES).values()))
    options: dict[str, Any]
    if dynamo:
        axes = tuple(inputs.values())
        # The shapes must nest as the parameters do, and `*inputs` counts as one parameter.
        variadic = inspect.getfullargspec(network.forward).varargs is not None
        options = {"dynamic_shapes": (axes,) if variadic else axes}
    else:
        options = {"dynamic_axes": inputs | outputs, "opset_version": _TORCHSCRIPT_OPSET}
    with torch.no_grad():
        torch.onnx.export(
            network,
            example,
            str(path),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamo=dynamo,
            **options,
        )


if __name__ == "__main__":
    _, model_name, exporter, destination = sys.argv
    export(model_name, exporter == "dynamo", Path(destination))
