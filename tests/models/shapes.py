"""The shapes at which each model is tested: awkward sizes, and as large as two cores can afford."""

from benchmarks.zoo import MODELS, Sizes
from benchmarks.zoo.signatures import (
    CachedDecoder,
    CrossDecoder,
    Detector,
    ImageClassifier,
    SpeechEncoder,
    Transcriber,
    Voice,
)

# These also run at every batch size, every short length and the largest corner.
THOROUGH_MODELS = {
    "minilm",
    "bert-base",
    "distilgpt2",
    "llama-small",
    "resnet18",
    "resnet50",
    "mobilenet-v2",
    "efficientnet-small",
}
# These repeat bert-base's graph, so they need only show that depth breaks nothing.
DEPTH_MODELS = {"bert-12-layers", "bert-24-layers"}


def encoder_sizes(thorough):
    pairs = [(1, 1), (1, 2), (1, 16), (2, 7), (1, 512), (3, 33), (16, 1), (16, 9), (1, 129), (5, 17)]
    if thorough:
        pairs += [(1, length) for length in [*range(3, 36), 63, 64, 65, 255, 511]]
        pairs += [(batch, 41 - 2 * batch) for batch in range(2, 17)]
        pairs += [(16, 512)]
    return [Sizes(batch=4, length=4)] + [Sizes(batch, length, padded=batch > 1) for batch, length in pairs]


def decoder_sizes(thorough):
    prompts = [(1, 1, 0), (1, 17, 0), (1, 512, 0), (3, 11, 0)]
    steps = [(1, 1, 1), (1, 1, 128), (1, 1, 511), (16, 1, 37), (2, 5, 5), (4, 9, 63), (16, 3, 2)]
    if thorough:
        prompts += [(1, length, 0) for length in range(2, 36)]
        steps += [(1, 1, past) for past in range(2, 36)]
        steps += [(batch, 18 - batch, 7 * batch) for batch in range(2, 17)]
        # The largest corner is mostly past tokens, since logits for all of them would take gigabytes.
        steps += [(16, 32, 480)]
    return [Sizes(batch=4, length=4, past=4)] + [
        Sizes(batch, length, past, padded=batch > 1) for batch, length, past in prompts + steps
    ]


def image_sizes(thorough):
    triples = [(1, 224, 224), (1, 225, 223), (2, 97, 131), (1, 32, 32), (16, 65, 63), (3, 33, 257)]
    if thorough:
        triples += [(batch, 31 + 3 * batch, 101 - 4 * batch) for batch in range(1, 17)]
        triples += [(16, 224, 224), (1, 383, 511)]
    return [Sizes(batch, height=height, width=width) for batch, height, width in triples]


SIZES_BY_FAMILY = {
    SpeechEncoder: [Sizes(batch=1), Sizes(batch=3)],
    CrossDecoder: [
        Sizes(batch, length, past, source=source, padded=batch > 1)
        for batch, length, past, source in [
            (1, 1, 0, 9),
            (1, 4, 0, 1),
            (1, 1, 1, 1500),
            (3, 1, 37, 21),
            (2, 5, 130, 64),
        ]
    ],
    Transcriber: [
        Sizes(batch, samples=samples) for batch, samples in [(1, 400), (1, 16000), (2, 7777), (1, 50001)]
    ],
    Detector: [
        Sizes(batch, height=height, width=width, padded=batch > 1)
        for batch, height, width in [(1, 32, 32), (1, 480, 640), (2, 225, 311), (3, 97, 64)]
    ],
    Voice: [
        Sizes(batch, length, padded=batch > 1)
        for batch, length in [(1, 1), (1, 3), (1, 41), (2, 17), (1, 150)]
    ],
}


def sizes_to_test(name):
    signature, thorough = MODELS[name].signature, name in THOROUGH_MODELS
    if name in DEPTH_MODELS:
        return [Sizes(batch=1, length=1), Sizes(batch=3, length=19, padded=True)]
    if isinstance(signature, CachedDecoder):
        return decoder_sizes(thorough)
    if type(signature) in SIZES_BY_FAMILY:
        return SIZES_BY_FAMILY[type(signature)]
    if isinstance(signature, ImageClassifier):
        return [Sizes(batch) for batch in (1, 3, 16)] if signature.fixed_side else image_sizes(thorough)
    return encoder_sizes(thorough)
