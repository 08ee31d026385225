"""The networks that are timed, over either set of layers, and the shapes that they get."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from .layers import Torch

# Weights repeat with this period, so that gigabytes of them pack into little. It is a prime.
PERIOD = 4099
VOCABULARY = 30522


def make_weight(number: int, shape: tuple[int, ...], middle: float) -> torch.Tensor:
    """The same on every machine. Scaled so that a layer keeps the size of its input."""
    draw = random.Random(number).random
    spread = math.sqrt(3 / math.prod(shape[1:])) if len(shape) > 1 else 0.1
    period = torch.tensor([middle + spread * (2 * draw() - 1) for _ in range(PERIOD)])
    return period.repeat(math.prod(shape) // PERIOD + 1)[: math.prod(shape)].reshape(shape).clone()


class Layers:
    """Gives a network its weights in the order in which it asks for them. Without any, it makes them."""

    def __init__(self, ops: Any, weights: list[Any]) -> None:
        self.ops, self.weights, self._taken = ops, weights, 0

    def weight(self, *shape: int, middle: float = 0) -> Any:
        if self._taken == len(self.weights):
            self.weights.append(make_weight(self._taken, shape, middle))
        self._taken += 1
        return self.weights[self._taken - 1]

    def linear(self, x: Any, width: int) -> Any:
        return self.ops.linear(x, self.weight(width, x.shape[-1]), self.weight(width))

    def norm(self, x: Any) -> Any:
        return self.ops.layer_norm(x, self.weight(x.shape[-1], middle=1), self.weight(x.shape[-1]))

    def convolve(self, x: Any, width: int, side: int, stride: int = 1) -> Any:
        return self.ops.convolve(x, self.weight(width, x.shape[1], side, side), self.weight(width), stride)


def bert(depth: int, width: int, net: Layers, ids: Any, is_token: Any) -> Any:
    batch, length = ids.shape
    x = net.norm(net.ops.look_up(net.weight(VOCABULARY, width), ids) + net.weight(512, width)[:length])
    for _ in range(depth):
        heads = [net.linear(x, width).reshape(batch, length, width // 64, 64) for _ in range(3)]
        x = net.norm(x + net.linear(net.ops.attention(*heads, is_token).reshape(batch, length, width), width))
        x = net.norm(x + net.linear(net.ops.gelu(net.linear(x, 4 * width)), width))
    return x


def resnet50(net: Layers, x: Any) -> Any:
    """With its batch norms folded into the convolutions, for the peers too."""
    relu = net.ops.relu
    x = net.ops.max_pool(relu(net.convolve(x, 64, 7, 2)))
    for width, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            inner = relu(net.convolve(relu(net.convolve(x, width, 1)), width, 3, stride))
            x = relu(
                net.convolve(inner, 4 * width, 1) + (x if block else net.convolve(x, 4 * width, 1, stride))
            )
    return net.linear(x.mean((2, 3)), 1000)


def bias_gelu(net: Layers, x: Any) -> Any:
    return net.ops.gelu(x + net.weight(x.shape[-1]))


def residual_layernorm(net: Layers, x: Any, residual: Any) -> Any:
    return net.norm(x + residual)


def masked_softmax(net: Layers, x: Any, mask: Any) -> Any:
    return net.ops.softmax(x * 0.125 + mask)


def rmsnorm_swiglu(net: Layers, x: Any, up: Any) -> Any:
    unit = x * net.ops.rsqrt((x * x).mean(-1)[..., None] + 1e-6)
    return net.ops.silu(unit * net.weight(x.shape[-1], middle=1)) * up


class Module(torch.nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.function, maker = network.function, Layers(Torch, [])
        network.function(maker, *network.inputs(1, 32))
        self.weights = torch.nn.ParameterList(
            torch.nn.Parameter(x, requires_grad=False) for x in maker.weights
        )

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.function(Layers(Torch, list(self.weights)), *inputs)


@dataclass(frozen=True)
class Network:
    function: Callable[..., Any]
    shapes: tuple[tuple[int | str, ...], ...]
    """Those of its inputs, in which "b" is the batch and "n" a length."""
    streams: dict[str, list[tuple[int, int]]]
    """Runs of batches and lengths, by title."""
    precisions: tuple[str, ...] = ("float32",)
    takes_tokens: bool = False
    least_length: int = 9

    def inputs(self, batch: int, length: int) -> list[torch.Tensor]:
        sizes = {"b": batch, "n": length}
        shapes = [[sizes.get(size, size) for size in shape] for shape in self.shapes]
        if not self.takes_tokens:
            return [torch.randn(shape) for shape in shapes]
        lengths = torch.linspace(length, length // 2 + 1, batch)
        return [torch.randint(VOCABULARY, shapes[0]), torch.arange(length) < lengths[:, None]]


def _stream(batch: int, least: int, most: int) -> list[tuple[int, int]]:
    draw = random.Random(batch).random
    return [(batch, least + int(draw() * (most - least + 1))) for _ in range(12)]


def _encoder(depth: int, width: int) -> Network:
    streams = {
        "batch 1, length 8 to 128": _stream(1, 8, 128),
        "batch 16, length 8 to 128": _stream(16, 8, 128),
    }
    return Network(partial(bert, depth, width), (("b", "n"),) * 2, streams, ("float32", "float16"), True)


def _subgraph(function: Callable[..., Any], *shapes: tuple[int | str, ...]) -> Network:
    return Network(function, shapes, {"batch 8, length 32 to 512": _stream(8, 32, 512)})


NETWORKS = {
    "bert-base": _encoder(12, 768),
    "bert-large": _encoder(24, 1024),
    "resnet50": Network(
        resnet50,
        (("b", 3, "n", "n"),),
        {
            "batch 1, side 160 to 320": _stream(1, 160, 320),
            "batch 16, side 160 to 320": _stream(16, 160, 320),
        },
        ("float32", "float16"),
        least_length=65,
    ),
    "bias-gelu": _subgraph(bias_gelu, ("b", "n", 3072)),
    "residual-layernorm": _subgraph(residual_layernorm, ("b", "n", 768), ("b", "n", 768)),
    "masked-softmax": _subgraph(masked_softmax, ("b", 12, "n", "n"), ("b", 1, 1, "n")),
    "rmsnorm-swiglu": _subgraph(rmsnorm_swiglu, ("b", "n", 2048), ("b", "n", 2048)),
}
