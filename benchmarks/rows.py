"""What the benchmark measures."""

from dataclasses import dataclass

from benchmarks.zoo import MODELS, Sizes
from benchmarks.zoo.signatures import TextEncoder


@dataclass(frozen=True)
class Row:
    key: str
    """The row's name on the command line."""
    title: str
    model: str
    sizes: Sizes

    @property
    def is_short_encoder(self) -> bool:
        tokens = self.sizes.batch * self.sizes.length
        return isinstance(MODELS[self.model].signature, TextEncoder) and tokens <= 16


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

# A check that nothing is fitted to the rows above. These stay out of their geometric mean.
SIBLING_ROWS = (
    Row("minilm-5", "MiniLM-L6, 5 tokens", "minilm", Sizes(length=5)),
    Row("minilm-12", "MiniLM-L6, 12 tokens", "minilm", Sizes(length=12)),
    Row("minilm-23", "MiniLM-L6, 23 tokens", "minilm", Sizes(length=23)),
    Row("minilm-100", "MiniLM-L6, 100 tokens", "minilm", Sizes(length=100)),
    Row("distilbert-13", "DistilBERT, 13 tokens", "distilbert", Sizes(length=13)),
    Row("roberta-50", "RoBERTa-base, 50 tokens", "roberta", Sizes(length=50)),
    Row("t5-encoder", "T5-small encoder, 40 tokens", "t5-small-encoder", Sizes(length=40)),
    Row("llama", "Small Llama, one token after 100", "llama-small", Sizes(length=1, past=100)),
    Row("resnet18-199x231", "ResNet-18, 199 x 231", "resnet18", Sizes(height=199, width=231)),
    Row("efficientnet", "EfficientNet-B0", "efficientnet-small", _ONE_IMAGE),
    Row("resnext", "Small ResNeXt", "resnext-small", _ONE_IMAGE),
    Row("convnext", "Small ConvNeXt", "convnext-small", _ONE_IMAGE),
)
