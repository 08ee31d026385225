"""What the benchmark measures."""

from dataclasses import dataclass

from benchmarks.zoo import Sizes


@dataclass(frozen=True)
class Row:
    key: str
    """The row's name on the command line."""
    title: str
    model: str
    sizes: Sizes


_ONE_IMAGE = Sizes(batch=1, height=224, width=224)

ROWS = (
    Row("minilm-8", "MiniLM-L6, 8 tokens", "minilm", Sizes(length=8)),
    Row("minilm-16", "MiniLM-L6, 16 tokens", "minilm", Sizes(length=16)),
    Row("minilm-64", "MiniLM-L6, 64 tokens", "minilm", Sizes(length=64)),
    Row("minilm-256", "MiniLM-L6, 256 tokens", "minilm", Sizes(length=256)),
    Row("minilm-16x64", "MiniLM-L6, 16 x 64 padded", "minilm", Sizes(batch=16, length=64, padded=True)),
    Row("bert-16", "BERT-base, 16 tokens", "bert-base", Sizes(length=16)),
    Row("bert-128", "BERT-base, 128 tokens", "bert-base", Sizes(length=128)),
    Row("bert-384", "BERT-base, 384 tokens", "bert-base", Sizes(length=384)),
    Row("resnet18", "ResNet-18", "resnet18", _ONE_IMAGE),
    Row("resnet50", "ResNet-50", "resnet50", _ONE_IMAGE),
    Row("mobilenet-v2", "MobileNetV2", "mobilenet-v2", _ONE_IMAGE),
    Row("vit", "ViT-B/16", "vit-base", _ONE_IMAGE),
    Row("distilgpt2", "distilgpt2, one token after 128", "distilgpt2", Sizes(length=1, past=128)),
)
