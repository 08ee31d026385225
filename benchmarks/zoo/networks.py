"""The PyTorch module behind each name in the catalogue, taking and returning flat tuples of tensors."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import timm
import torch
import transformers
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutput

from benchmarks.zoo.catalogue import MODELS, make_feeds
from benchmarks.zoo.seeding import calibrate_batch_norms, jitter
from benchmarks.zoo.signatures import CachedDecoder, CrossDecoder, Sizes


class _FirstOutputs(nn.Module):
    """Calls a Transformers model by keyword and keeps the outputs that its signature has."""

    def __init__(self, name: str, model: nn.Module) -> None:
        super().__init__()
        self.input_names = list(MODELS[name].signature.inputs())
        self.output_count = len(MODELS[name].signature.outputs())
        self.model = model

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.model(**dict(zip(self.input_names, inputs, strict=True)))[: self.output_count])


def _cache_of(past: Sequence[Tensor]) -> Any:
    cache: Any = transformers.DynamicCache()
    for index, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
        # Updating an empty cache would export a concatenation with an empty tensor of another rank.
        cache.update(keys, values, index)
        cache.layers[index].keys, cache.layers[index].values = keys, values
    return cache


def _tensors_of(cache: Any) -> list[Tensor]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


class _WithCache(nn.Module):
    """Spells a language model's cache object as one key and one value tensor for each layer."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        input_ids, attention_mask, position_ids, *past = inputs
        cache = _cache_of(past)
        logits = self.model(
            input_ids=input_ids,
            attention_mask=attention_mask,
            position_ids=position_ids,
            past_key_values=cache,
            use_cache=True,
        ).logits
        return logits, *_tensors_of(cache)


class _CrossDecoderStep(nn.Module):
    """Runs the decoder alone. The source reaches it only through the cached keys and values."""

    def __init__(self, signature: CrossDecoder, model: Any) -> None:
        super().__init__()
        self.signature = signature
        self.model = model

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        count = 2 * self.signature.layers
        own, source = _cache_of(inputs[-2 * count : -count]), _cache_of(inputs[-count:])
        logits = self.model(
            decoder_input_ids=inputs[0],
            attention_mask=inputs[1] if self.signature.source_mask else None,
            # Only the shape of the encoder's result is used.
            encoder_outputs=BaseModelOutput(inputs[-1].transpose(1, 2).flatten(2)),
            past_key_values=transformers.EncoderDecoderCache(own, source),
            use_cache=True,
        ).logits
        return logits, *_tensors_of(own)


def _pretrained(class_name: str, repository: str, name: str) -> nn.Module:
    model = getattr(transformers, class_name).from_pretrained(repository, dtype=torch.float32)
    signature = MODELS[name].signature
    if isinstance(signature, CachedDecoder):
        return _WithCache(model)
    if isinstance(signature, CrossDecoder):
        return _CrossDecoderStep(signature, model)
    return _FirstOutputs(name, model.get_encoder() if name.endswith("-encoder") else model)


def _pretrained_timm(architecture: str, name: str) -> nn.Module:
    network: nn.Module = timm.create_model(architecture, pretrained=True)
    return network


def _seeded_timm(architecture: str, name: str, **options: Any) -> nn.Module:
    network: nn.Module = timm.create_model(architecture, **options)
    jitter(network)
    calibrate_batch_norms(network, make_feeds(name, Sizes(batch=16, height=128, width=128)))
    return network


def _seeded_transformers(architecture: str, model_class: str, **options: Any) -> nn.Module:
    config = transformers.AutoConfig.for_model(architecture, **options)
    model: nn.Module = getattr(transformers, model_class)(config)
    jitter(model)
    return model


def _seeded_bert(name: str, **options: Any) -> nn.Module:
    return _FirstOutputs(name, _seeded_transformers("bert", "BertModel", **options))


def _seeded_llama(name: str) -> nn.Module:
    signature = MODELS[name].signature
    assert isinstance(signature, CachedDecoder)
    heads = 4 * signature.key_value_heads
    model = _seeded_transformers(
        "llama",
        "LlamaForCausalLM",
        vocab_size=signature.vocabulary,
        num_hidden_layers=signature.layers,
        num_attention_heads=heads,
        num_key_value_heads=signature.key_value_heads,
        hidden_size=heads * signature.head_size,
        intermediate_size=688,
        # At the default scale attention is nearly uniform, and wrong rotary embeddings would not show.
        initializer_range=0.06,
    )
    return _WithCache(model)


_BUILDERS: dict[str, Callable[[str], nn.Module]] = {
    "minilm": partial(_pretrained, "AutoModel", "sentence-transformers/all-MiniLM-L6-v2"),
    "bert-base": partial(_pretrained, "AutoModel", "google-bert/bert-base-uncased"),
    "distilgpt2": partial(_pretrained, "AutoModelForCausalLM", "distilbert/distilgpt2"),
    "resnet18": partial(_pretrained_timm, "resnet18.a1_in1k"),
    "resnet50": partial(_pretrained_timm, "resnet50.a1_in1k"),
    "vit-base": partial(_pretrained, "AutoModelForImageClassification", "google/vit-base-patch16-224"),
    "mobilenet-v2": partial(_seeded_timm, "mobilenetv2_100"),
    "llama-small": _seeded_llama,
    "efficientnet-small": partial(_seeded_timm, "efficientnet_b0"),
    "bert-12-layers": partial(_seeded_bert, num_hidden_layers=12),
    "bert-24-layers": partial(_seeded_bert, num_hidden_layers=24),
    "bert-tiny": partial(
        _seeded_bert, num_hidden_layers=2, hidden_size=128, num_attention_heads=2, intermediate_size=512
    ),
    "distilbert": partial(_pretrained, "AutoModel", "distilbert/distilbert-base-uncased"),
    "roberta": partial(_pretrained, "AutoModel", "FacebookAI/roberta-base"),
    "t5-small-encoder": partial(_pretrained, "AutoModel", "google-t5/t5-small"),
    "whisper-tiny-encoder": partial(_pretrained, "AutoModel", "openai/whisper-tiny"),
    "t5-small-decoder": partial(_pretrained, "AutoModelForSeq2SeqLM", "google-t5/t5-small"),
    "whisper-tiny-decoder": partial(_pretrained, "AutoModelForSpeechSeq2Seq", "openai/whisper-tiny"),
    "wav2vec2-base": partial(_pretrained, "AutoModelForCTC", "facebook/wav2vec2-base-960h"),
    "detr-resnet50": partial(_pretrained, "AutoModelForObjectDetection", "facebook/detr-resnet-50"),
    "convnext-small": partial(_seeded_timm, "convnext_tiny", depths=(1, 1, 2, 1), dims=(24, 48, 96, 192)),
    "regnet-small": partial(_seeded_timm, "regnety_002"),
    "resnext-small": partial(_seeded_timm, "resnext50_32x4d", layers=(1, 1, 1, 1)),
    "densenet-small": partial(_seeded_timm, "densenet121", growth_rate=12, block_config=(3, 4, 4, 3)),
    "mobilenet-v3": partial(_seeded_timm, "mobilenetv3_small_100"),
    "swin-small": partial(
        _seeded_timm,
        "swin_tiny_patch4_window7_224",
        img_size=112,
        embed_dim=48,
        depths=(2, 2, 2),
        num_heads=(2, 4, 8),
    ),
}


def build_network(name: str) -> nn.Module:
    torch.manual_seed(0)
    return _BUILDERS[name](name).eval()
