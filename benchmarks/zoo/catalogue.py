"""The list of models. `networks.py` builds the PyTorch module behind each name."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from benchmarks.zoo.signatures import (
    CachedDecoder,
    CrossDecoder,
    Detector,
    Feeds,
    ImageClassifier,
    Signature,
    Sizes,
    SpeechEncoder,
    TextEncoder,
    Transcriber,
    Voice,
)

Exporter = Literal["torchscript", "dynamo", "published"]
"""One of PyTorch's two exporters, or an ONNX file used just as its publisher made it."""


@dataclass(frozen=True)
class Entry:
    signature: Signature
    exporters: tuple[Exporter, ...] = ("torchscript", "dynamo")
    published_file: tuple[str, str] | None = None
    """The Hugging Face repository and the path within it."""
    quantized_from: str | None = None
    """The name of the float model that this one approximates."""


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
    # Other kinds of model, for the operators that they use.
    "t5-small-decoder": Entry(
        CrossDecoder(32100, layers=6, heads=8, head_size=64, source_mask=True), ("torchscript",)
    ),
    "whisper-tiny-decoder": Entry(
        CrossDecoder(51865, layers=4, heads=6, head_size=64, source_mask=False), ("torchscript",)
    ),
    "wav2vec2-base": Entry(Transcriber(), ("torchscript",)),
    "detr-resnet50": Entry(Detector(), ("torchscript",)),
    "piper-ljspeech": Entry(
        Voice(phonemes=128),
        ("published",),
        ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    ),
    "minilm-quantized": Entry(
        _BERT,
        ("published",),
        ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
        quantized_from="minilm",
    ),
}


def make_feeds(name: str, sizes: Sizes, seed: int = 0) -> Feeds:
    return MODELS[name].signature.feeds(sizes, np.random.default_rng(seed))
