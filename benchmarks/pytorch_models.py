"""Real architectures as PyTorch modules with seeded weights. Importing this module imports PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import timm
import torch
import transformers
from torch import nn

Inputs = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Network:
    title: str
    build: Callable[[], nn.Module]
    inputs: Callable[[int, int], Inputs]
    """From a batch, and a length or an image's side."""
    typical: tuple[int, int]


class FirstOutput(nn.Module):
    """Gives a tensor in place of the library's own classes."""

    def __init__(self, model: nn.Module, **keywords: Any) -> None:
        super().__init__()
        self.model, self._keywords = model, keywords

    def forward(self, **inputs: torch.Tensor) -> Any:
        return self.model(**inputs, **self._keywords)[0]


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256)) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(self._stage, (3, *widths[:-1]), widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[-2::-1])
        self.merge = nn.ModuleList(self._stage(2 * width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: torch.Tensor) -> Any:
        skipped = [self.down[0](x)]
        for stage in self.down[1:]:
            skipped.append(stage(nn.functional.max_pool2d(skipped[-1], 2)))
        x = skipped.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skipped.pop(), up(x)], 1))
        return self.head(x)

    @staticmethod
    def _stage(inputs: int, width: int) -> nn.Module:
        layers = []
        for channels in (inputs, width):
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()]
        return nn.Sequential(*layers)


def _tokens(batch: int, length: int) -> Inputs:
    return {
        "input_ids": torch.randint(1000, (batch, length)),
        "attention_mask": torch.ones(batch, length).long(),
    }


def _translation(batch: int, length: int) -> Inputs:
    return _tokens(batch, length) | {"decoder_input_ids": torch.randint(1000, (batch, length // 2))}


def _speech(batch: int, length: int) -> Inputs:
    return {
        "input_features": torch.randn(batch, 80, 3000),
        "decoder_input_ids": torch.randint(1000, (batch, length)),
    }


def _images(batch: int, side: int) -> Inputs:
    return {"x": torch.randn(batch, 3, side, side)}


def gpt2() -> Any:
    return transformers.GPT2LMHeadModel(transformers.GPT2Config())


def llama() -> Any:
    """The shape of SmolLM2-135M's layers, and a third as many."""
    sizes = {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 10, "vocab_size": 49152}
    heads = {"num_attention_heads": 9, "num_key_value_heads": 3}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, **heads, tie_word_embeddings=True))


def _t5() -> nn.Module:
    return FirstOutput(transformers.T5ForConditionalGeneration(transformers.T5Config()), use_cache=False)


def _whisper() -> nn.Module:
    return FirstOutput(
        transformers.WhisperForConditionalGeneration(transformers.WhisperConfig()), use_cache=False
    )


NETWORKS = {
    "bert": Network(
        "BERT-base", lambda: FirstOutput(transformers.BertModel(transformers.BertConfig())), _tokens, (1, 64)
    ),
    "gpt2": Network("GPT-2", lambda: FirstOutput(gpt2(), use_cache=False), _tokens, (1, 64)),
    "llama": Network("Small Llama", lambda: FirstOutput(llama(), use_cache=False), _tokens, (1, 64)),
    "t5": Network("T5-small", _t5, _translation, (1, 64)),
    "whisper": Network("Whisper-tiny", _whisper, _speech, (1, 16)),
    "vit": Network(
        "ViT-B/16",
        lambda: timm.create_model("vit_base_patch16_224"),
        lambda batch, _: _images(batch, 224),
        (1, 224),
    ),
    "resnet50": Network(
        "ResNet-50", lambda: timm.create_model("resnet50", zero_init_last=False), _images, (1, 224)
    ),
    "unet": Network("U-Net", UNet, _images, (1, 128)),
}


def _small_bert() -> nn.Module:
    sizes = {"hidden_size": 256, "intermediate_size": 1024, "num_hidden_layers": 4, "num_attention_heads": 4}
    return FirstOutput(transformers.BertForSequenceClassification(transformers.BertConfig(**sizes)))


TRAINED = {
    "small-bert": Network("4-layer BERT", _small_bert, _tokens, (8, 64)),
    "resnet18": Network("ResNet-18", lambda: timm.create_model("resnet18", num_classes=2), _images, (8, 64)),
}
