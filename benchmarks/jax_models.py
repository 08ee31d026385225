"""JAX functions with seeded weights, for the benchmarks and the tests. Importing this module imports JAX."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

VOCABULARY = 30522
_HEAD = 64


def _dense_weights(random: np.random.Generator, inputs: int, outputs: int) -> dict[str, Any]:
    kernel = random.standard_normal((inputs, outputs), np.float32) / np.float32(inputs**0.5)
    return {"kernel": jnp.asarray(kernel), "bias": jnp.asarray(random.uniform(-0.1, 0.1, outputs))}


def _dense(weights: dict[str, Any], x: Any) -> Any:
    return x @ weights["kernel"] + weights["bias"]


def _norm(weights: Any, x: Any) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * (1 + weights[0]) + weights[1]


def encoder_weights(depth: int = 12, width: int = 768) -> dict[str, Any]:
    """By default it has the sizes of BERT-base."""
    random = np.random.default_rng(0)

    def table(*shape: int) -> Any:
        return jnp.asarray(random.standard_normal(shape, np.float32) / 10)

    sizes = dict.fromkeys(["query", "key", "value", "out"], (width, width)) | {
        "up": (width, 4 * width),
        "down": (4 * width, width),
    }
    blocks = [
        {name: _dense_weights(random, *size) for name, size in sizes.items()} | {"norms": table(2, 2, width)}
        for _ in range(depth)
    ]
    return {"tokens": table(VOCABULARY, width), "positions": table(512, width), "blocks": blocks}


def encoder(weights: dict[str, Any], tokens: Any) -> Any:
    x = weights["tokens"][tokens] + weights["positions"][: tokens.shape[1]]
    for block in weights["blocks"]:
        query, key, value = (
            _dense(block[name], x).reshape(*tokens.shape, -1, _HEAD) for name in ("query", "key", "value")
        )
        attention = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", query, key) / _HEAD**0.5)
        mixed = jnp.einsum("bhqk,bkhd->bqhd", attention, value).reshape(x.shape)
        x = _norm(block["norms"][0], x + _dense(block["out"], mixed))
        x = _norm(block["norms"][1], x + _dense(block["down"], jax.nn.gelu(_dense(block["up"], x))))
    return x


def digit_state() -> tuple[Any, ...]:
    """The weights of a 784-128-10 network, Adam's two averages, and the number of steps."""
    random = np.random.default_rng(0)
    weights = [_dense_weights(random, 784, 128), _dense_weights(random, 128, 10)]
    return weights, *[jax.tree.map(jnp.zeros_like, weights)] * 2, jnp.zeros(())


def digit_step(state: tuple[Any, ...], images: Any, labels: Any) -> tuple[tuple[Any, ...], Any]:
    def loss_of(weights: Any) -> Any:
        scores = jax.nn.log_softmax(_dense(weights[1], jax.nn.relu(_dense(weights[0], images))))
        return -jnp.take_along_axis(scores, labels[:, None], 1).mean()

    (weights, means, squares, steps), (loss, gradients) = state, jax.value_and_grad(loss_of)(state[0])
    means = jax.tree.map(lambda mean, gradient: 0.9 * mean + 0.1 * gradient, means, gradients)
    squares = jax.tree.map(lambda square, gradient: 0.999 * square + 0.001 * gradient**2, squares, gradients)
    rate = 1e-3 * jnp.sqrt(1 - 0.999 ** (steps + 1)) / (1 - 0.9 ** (steps + 1))
    weights = jax.tree.map(
        lambda weight, mean, square: weight - rate * mean / (jnp.sqrt(square) + 1e-8), weights, means, squares
    )
    return (weights, means, squares, steps + 1), loss
