"""What each family of models takes and returns, and seeded inputs that are valid for it."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]
DynamicAxes = dict[str, dict[int, str]]


@dataclass(frozen=True)
class Sizes:
    """One point in a model's space of shapes. Each family reads only the fields that it has."""

    batch: int = 1
    length: int = 16
    past: int = 0
    height: int = 224
    width: int = 224
    padded: bool = False
    source: int = 16
    """The length of the encoder's result, which a decoder attends to."""
    samples: int = 16000


class Signature(Protocol):
    def inputs(self) -> DynamicAxes:
        """Every input in order, with the names of its dynamic axes."""

    def outputs(self) -> DynamicAxes:
        """Every output in order, with the names of its dynamic axes."""

    def feeds(self, sizes: Sizes, random: np.random.Generator) -> Feeds: ...


def _padding_mask(batch: int, length: int, padded: bool) -> NDArray[np.int64]:
    """When padded, rows shrink evenly to an eighth of the length, so that about 57% of tokens are real."""
    shares = np.linspace(0.125, 1.0, batch) if padded else np.ones(batch)
    real_lengths = np.ceil(shares * length)
    return (np.arange(length) < real_lengths[:, None]).astype(np.int64)


@dataclass(frozen=True)
class TextEncoder:
    vocabulary: int
    token_types: bool = True

    def inputs(self) -> DynamicAxes:
        names = ["input_ids", "attention_mask"] + (["token_type_ids"] if self.token_types else [])
        return {name: {0: "batch", 1: "length"} for name in names}

    def outputs(self) -> DynamicAxes:
        return {"last_hidden_state": {0: "batch", 1: "length"}}

    def feeds(self, sizes: Sizes, random: np.random.Generator) -> Feeds:
        shape = (sizes.batch, sizes.length)
        feeds: Feeds = {
            "input_ids": random.integers(self.vocabulary, size=shape, dtype=np.int64),
            "attention_mask": _padding_mask(*shape, sizes.padded),
        }
        if self.token_types:
            feeds["token_type_ids"] = random.integers(2, size=shape, dtype=np.int64)
        return feeds


@dataclass(frozen=True)
class CachedDecoder:
    """A language model that takes the keys and values of past tokens and returns them extended."""

    vocabulary: int
    layers: int
    key_value_heads: int
    head_size: int

    def _cache_names(self, prefix: str) -> list[str]:
        return [f"{prefix}.{layer}.{part}" for layer in range(self.layers) for part in ("key", "value")]

    def inputs(self) -> DynamicAxes:
        return {
            "input_ids": {0: "batch", 1: "length"},
            "attention_mask": {0: "batch", 1: "total"},
            "position_ids": {0: "batch", 1: "length"},
        } | {name: {0: "batch", 2: "past"} for name in self._cache_names("past_key_values")}

    def outputs(self) -> DynamicAxes:
        return {"logits": {0: "batch", 1: "length"}} | {
            name: {0: "batch", 2: "total"} for name in self._cache_names("present")
        }

    def feeds(self, sizes: Sizes, random: np.random.Generator) -> Feeds:
        # Generation pads on the left, so that every row's newest token is in the last column.
        mask = _padding_mask(sizes.batch, sizes.past + sizes.length, sizes.padded)[:, ::-1].copy()
        positions = np.maximum(mask.cumsum(axis=1) - 1, 0)
        feeds: Feeds = {
            "input_ids": random.integers(self.vocabulary, size=(sizes.batch, sizes.length), dtype=np.int64),
            "attention_mask": mask,
            "position_ids": positions[:, sizes.past :].copy(),
        }
        cache_shape = (sizes.batch, self.key_value_heads, sizes.past, self.head_size)
        for name in self._cache_names("past_key_values"):
            feeds[name] = random.standard_normal(cache_shape, dtype=np.float32)
        return feeds


@dataclass(frozen=True)
class ImageClassifier:
    fixed_side: int | None = None
    """The one image size that a model with position tables accepts."""

    def inputs(self) -> DynamicAxes:
        return {"pixel_values": {0: "batch"} if self.fixed_side else {0: "batch", 2: "height", 3: "width"}}

    def outputs(self) -> DynamicAxes:
        return {"logits": {0: "batch"}}

    def feeds(self, sizes: Sizes, random: np.random.Generator) -> Feeds:
        shape = (sizes.batch, 3, self.fixed_side or sizes.height, self.fixed_side or sizes.width)
        # Plain noise pools to the same features in every image, which would hide a mixed-up batch index.
        tint = 0.5 * random.standard_normal((sizes.batch, 3, 1, 1), dtype=np.float32)
        return {"pixel_values": random.standard_normal(shape, dtype=np.float32) + tint}


@dataclass(frozen=True)
class SpeechEncoder:
    mel_bins: int
    frames: int

    def inputs(self) -> DynamicAxes:
        return {"input_features": {0: "batch"}}

    def outputs(self) -> DynamicAxes:
        return {"last_hidden_state": {0: "batch"}}

    def feeds(self, sizes: Sizes, random: np.random.Generator) -> Feeds:
        shape = (sizes.batch, self.mel_bins, self.frames)
        return {"input_features": random.uniform(-1.0, 1.0, shape).astype(np.float32)}


@dataclass(frozen=True)
class CrossDecoder:
    """The decoder of an encoder-decoder model, with the keys and values of past tokens and of the source."""

    vocabulary: int
    layers: int
    heads: int
    head_size: int
    source_mask: bool

    def cache_names(self, prefix: str, side: str) -> list[str]:
        return [
            f"{prefix}.{layer}.{side}.{part}" for layer in range(self.layers) for part in ("key", "value")
        ]

    def inputs(self) -> DynamicAxes:
        return (
            {"input_ids": {0: "batch", 1: "length"}}
            | ({"encoder_attention_mask": {0: "batch", 1: "source"}} if self.source_mask else {})
            | {name: {0: "batch", 2: "past"} for name in self.cache_names("past_key_values", "decoder")}
            | {name: {0: "batch", 2: "source"} for name in self.cache_names("past_key_values", "encoder")}
        )

    def outputs(self) -> DynamicAxes:
        return {"logits": {0: "batch", 1: "length"}} | {
            name: {0: "batch", 2: "total"} for name in self.cache_names("present", "decoder")
        }

    def feeds(self, sizes: Sizes, random: np.random.Generator) -> Feeds:
        feeds: Feeds = {
            "input_ids": random.integers(self.vocabulary, size=(sizes.batch, sizes.length), dtype=np.int64)
        }
        if self.source_mask:
            feeds["encoder_attention_mask"] = _padding_mask(sizes.batch, sizes.source, sizes.padded)
        for side, length in (("decoder", sizes.past), ("encoder", sizes.source)):
            for name in self.cache_names("past_key_values", side):
                feeds[name] = random.standard_normal(
                    (sizes.batch, self.heads, length, self.head_size), dtype=np.float32
                )
        return feeds


@dataclass(frozen=True)
class Transcriber:
    """Takes a waveform, and gives the scores of each letter at each frame."""

    def inputs(self) -> DynamicAxes:
        return {"input_values": {0: "batch", 1: "samples"}}

    def outputs(self) -> DynamicAxes:
        return {"logits": {0: "batch", 1: "frames"}}

    def feeds(self, sizes: Sizes, random: np.random.Generator) -> Feeds:
        return {"input_values": random.standard_normal((sizes.batch, sizes.samples), dtype=np.float32)}


@dataclass(frozen=True)
class Detector:
    def inputs(self) -> DynamicAxes:
        return {
            "pixel_values": {0: "batch", 2: "height", 3: "width"},
            "pixel_mask": {0: "batch", 1: "height", 2: "width"},
        }

    def outputs(self) -> DynamicAxes:
        return {"logits": {0: "batch"}, "pred_boxes": {0: "batch"}}

    def feeds(self, sizes: Sizes, random: np.random.Generator) -> Feeds:
        columns = _padding_mask(sizes.batch, sizes.width, sizes.padded)
        return ImageClassifier().feeds(sizes, random) | {
            "pixel_mask": columns[:, None].repeat(sizes.height, axis=1)
        }


@dataclass(frozen=True)
class Voice:
    """A Piper voice, which takes phonemes and gives a waveform whose length depends on them."""

    phonemes: int

    def inputs(self) -> DynamicAxes:
        return {"input": {0: "batch", 1: "length"}, "input_lengths": {0: "batch"}, "scales": {}}

    def outputs(self) -> DynamicAxes:
        return {"output": {0: "batch", 3: "samples"}}

    def feeds(self, sizes: Sizes, random: np.random.Generator) -> Feeds:
        return {
            "input": random.integers(self.phonemes, size=(sizes.batch, sizes.length), dtype=np.int64),
            "input_lengths": _padding_mask(sizes.batch, sizes.length, sizes.padded).sum(axis=1),
            # The first and the last scale the noise, without which the result is the same on every run.
            "scales": np.array([0, 1, 0], np.float32),
        }
