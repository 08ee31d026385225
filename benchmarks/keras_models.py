"""Keras models with seeded weights, for the benchmarks and the tests. This module imports TensorFlow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import layers, ops

VOCABULARY = 30522
_MOST_POSITIONS = 512


class _Positions(layers.Layer):
    def build(self, shape: Any) -> None:
        self.table = self.add_weight(shape=(_MOST_POSITIONS, shape[-1]), initializer="uniform")

    def call(self, x: Any) -> Any:
        return x + self.table[: ops.shape(x)[1]]


def encoder(depth: int = 12, width: int = 768, heads: int = 12) -> keras.Model:
    """By default it has the sizes of BERT-base."""
    tokens = keras.Input([None], dtype="int32")
    x = layers.LayerNormalization()(_Positions()(layers.Embedding(VOCABULARY, width)(tokens)))
    for _ in range(depth):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(heads, width // heads)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(width)(layers.Dense(4 * width, "gelu")(x)))
    return keras.Model(tokens, x)


def lstm_classifier() -> keras.Model:
    tokens = keras.Input([None], dtype="int32")
    return keras.Sequential(
        [tokens, layers.Embedding(VOCABULARY, 128), layers.LSTM(256), layers.Dense(4, "softmax")]
    )


def digit_network() -> keras.Model:
    return keras.Sequential([keras.Input([784]), layers.Dense(128, "relu"), layers.Dense(10)])


def seeded(build: Callable[[], keras.Model]) -> keras.Model:
    """With biases and statistics that are not 0 or 1, so that a dropped term shows."""
    keras.utils.set_random_seed(0)
    model, random = build(), np.random.default_rng(0)
    for weight in model.weights:
        if len(weight.shape) == 1 or weight.name == "bias":
            weight.assign_add(random.uniform(-0.1, 0.1, weight.shape))
    return model


def tokens(batch: int, length: int) -> np.ndarray:
    return np.random.default_rng(length).integers(0, VOCABULARY, (batch, length), np.int32)


def images(batch: int, side: int) -> np.ndarray:
    return np.random.default_rng(side).standard_normal((batch, side, side, 3), np.float32)


@dataclass(frozen=True)
class Network:
    title: str
    build: Callable[[], keras.Model]
    inputs: Callable[[int, int], np.ndarray]
    typical: tuple[int, int]


def _application(name: str) -> Callable[[], keras.Model]:
    def build() -> keras.Model:
        # Keras's own classifier would fix the size of the images.
        body = getattr(keras.applications, name)(weights=None, include_top=False, pooling="avg")
        return keras.Model(body.input, layers.Dense(1000)(body.output))

    return build


NETWORKS = {
    "resnet50": Network("ResNet50", _application("ResNet50"), images, (1, 224)),
    "mobilenet": Network("MobileNetV2", _application("MobileNetV2"), images, (1, 224)),
    "lstm": Network("LSTM classifier", lstm_classifier, tokens, (8, 64)),
    "encoder": Network("BERT-sized encoder", encoder, tokens, (1, 128)),
}
