"""The list of models. `networks.py` builds the PyTorch module behind each name."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from benchmarks.zoo.signatures import (
    CachedDecoder,
    Feeds,
    ImageClassifier,
    Signature,
    Sizes,
    SpeechEncoder,
    TextEncoder,
)

Exporter = Literal["torchscript", "dynamo", "published"]
"""One of PyTorch's two exporters, or an ONNX file used just as its publisher made it."""


@dataclass(frozen=True)
class Entry:
    signature: Signature
    exporters: tuple[Exporter, ...] = ("torchscript", "dynamo")
    published_file: tuple[str, str] | None = None
    """The Hugging Face repository and the path within it."""


_BERT = TextEncoder(vocabulary=30522)

MODELS: dict[str, Entry] = {
    # Published weights.
    "minilm": Entry(
        _BERT, ("torchscript", "dynamo", "published"), ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ),
    "bert-base": Entry(_BERT),
    "distilgpt2": Entry(CachedDecoder(vocabulary=50257, layers=6, key_value_heads=12, head_size=64)),
    "resnet18": Entry(ImageClassifier()),
    "resnet50": Entry(ImageClassifier()),
    "vit-base": Entry(ImageClassifier(fixed_side=224)),
    # Seeded weights.
    "mobilenet-v2": Entry(ImageClassifier()),
    "llama-small": Entry(CachedDecoder(vocabulary=4096, layers=4, key_value_heads=2, head_size=32)),
    "efficientnet-small": Entry(ImageClassifier()),
    # Seeded, for measuring how compile time and memory scale.
    "bert-12-layers": Entry(_BERT),
    "bert-24-layers": Entry(_BERT),
    "bert-tiny": Entry(_BERT),
    # Relatives of the models above, as a check that nothing is fitted to those alone.
    "distilbert": Entry(TextEncoder(vocabulary=30522, token_types=False), ("torchscript",)),
    "roberta": Entry(TextEncoder(vocabulary=50265, token_types=False), ("dynamo",)),
    "t5-small-encoder": Entry(TextEncoder(vocabulary=32100, token_types=False), ("torchscript",)),
    "whisper-tiny-encoder": Entry(SpeechEncoder(mel_bins=80, frames=3000), ("dynamo",)),
    "convnext-small": Entry(ImageClassifier(), ("dynamo",)),
    "regnet-small": Entry(ImageClassifier(), ("torchscript",)),
    "resnext-small": Entry(ImageClassifier(), ("dynamo",)),
    "densenet-small": Entry(ImageClassifier(), ("torchscript",)),
    "mobilenet-v3": Entry(ImageClassifier(), ("torchscript",)),
    "swin-small": Entry(ImageClassifier(fixed_side=112), ("torchscript",)),
}


def make_feeds(name: str, sizes: Sizes, seed: int = 0) -> Feeds:
    return MODELS[name].signature.feeds(sizes, np.random.default_rng(seed))
