"""Losses, training modes, optimisers, and the features of classical machine learning."""

import numpy as np
import onnx
import pytest
import supple
from onnx.reference import ReferenceEvaluator

from tests.onnx.support import build, compare, compare_at, floats, integers, noise


def in_domain(domain, version, inputs, body, outputs="y", **constants):
    model = build(inputs, body, outputs, **constants)
    model.opset_import.append(onnx.helper.make_opsetid(domain, version))
    return model


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_cross_entropy_skips_ignored_targets(reduction):
    body = f'y = SoftmaxCrossEntropyLoss<reduction="{reduction}", ignore_index=-100>(x, t, w)'
    model = build("float[a, 5, b] x, int64[a, b] t", body, w=np.abs(noise(5)))
    feeds = [{"x": noise(a, 5, b), "t": noise(a, b, dtype=np.int64)} for a, b in [(3, 20), (9, 1)]]
    compare(model, [{**feed, "t": np.where(feed["t"] < 0, -100, feed["t"])} for feed in feeds])
    with pytest.raises(supple.InputError, match="index 5 is out of range"):
        supple.compile(model).run({"x": noise(1, 5, 1), "t": integers([5])})


def test_a_small_loss_is_not_rounded_away():
    model = build("float[a, 3] x, int64[a] t", 'y = SoftmaxCrossEntropyLoss<reduction="none">(x, t)')
    feeds = {"x": floats([0, -30, -np.inf], [5, 5, -np.inf], [0, np.nan, 1]), "t": integers(0, 1, 0)}
    compare(model, [feeds], lambda **_: floats(np.exp(-30), np.log(2), np.nan), atol=0)


def test_batch_normalization_in_training():
    vectors = {name: np.abs(noise(i + 1, 3)[i]) for i, name in enumerate(["s", "b", "m", "v"])}
    body = "y, mean, variance = BatchNormalization<training_mode=1, momentum=0.7>(x, s, b, m, v)"
    model = build("float[a, 3, b] x", body, "y, mean, variance", **vectors)
    evaluator = ReferenceEvaluator(model)
    compare_at(model, [(4, 5), (1, 1)], lambda x: tuple(evaluator.run(None, {"x": x})), atol=1e-4)


def test_batch_normalization_of_each_element():
    planes = {name: np.abs(noise(i + 1, 3, 2)[i]) for i, name in enumerate(["s", "b", "m", "v"])}
    model = build("float[a, 3, 2] x", "y = BatchNormalization<spatial=0>(x, s, b, m, v)", opset=7, **planes)
    compare_at(model, [(4,), (1,)])


def test_adam_updates_several_weights():
    domain = "ai.onnx.preview.training"
    inputs = "float[a] x, float[b] z, float[a] g, float[b] h"
    body = f"""
        gg = Mul(g, g) hh = Mul(h, h)
        p, q, r, s, t, u = {domain}.Adam<norm_coefficient=0.1>(rate, steps, x, z, g, h, g, h, gg, hh)
    """
    model = in_domain(domain, 1, inputs, body, "p, q, r, s, t, u", rate=floats(0.1)[0], steps=np.array(3))

    def step(x, g):
        mean, squares = 0.9 * g + 0.1 * (g + 0.1 * x), 0.999 * g * g + 0.001 * (g + 0.1 * x) ** 2
        return (
            x - 0.1 * (1 - 0.999**3) ** 0.5 / (1 - 0.9**3) * mean / (np.sqrt(squares) + 1e-6),
            mean,
            squares,
        )

    compare_at(model, [(3, 20), (1, 0)], lambda x, z, g, h: sum(zip(step(x, g), step(z, h), strict=True), ()))


@pytest.mark.parametrize(
    "node",
    [
        "ArrayFeatureExtractor(x, picks)",
        "Binarizer<threshold=0.5>(x)",
        'Normalizer<norm="MAX">(x)',
        'Normalizer<norm="L1">(x)',
        'Normalizer<norm="L2">(x)',
        "Scaler<offset=[1.0, 2.0, 3.0], scale=[0.5, 2.0, -1.0]>(x)",
        "Scaler<offset=[1.0], scale=[0.5]>(x)",
        "LabelEncoder<keys_floats=[2.0, 0.0, -1.0], values_int64s=[7, 8, 9], default_int64=5>(x)",
    ],
)
def test_features(node):
    model = in_domain("ai.onnx.ml", 2, "float[a, 3] x", f"y = ai.onnx.ml.{node}", picks=integers(2, 0))
    compare(model, [{"x": x} for x in (np.round(noise(30, 3)), floats([0, 0, 0]))])


def test_label_encoder_matches_nan_and_takes_the_last_key():
    model = in_domain(
        "ai.onnx.ml", 4, "float[a] x", "y = ai.onnx.ml.LabelEncoder<values_int64s=[1, 2, 3]>(x)"
    )
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("keys_floats", [4.0, np.nan, 4.0]))
    compare(model, [{"x": floats(np.nan, 4, 5, 3)}], lambda **_: integers(2, 3, -1, -1))


NGRAMS = """
    pool_int64s=[3, 0, -1, 1, 2, 2, 2, 4, 0, 1, 2, 3], ngram_counts=[0, 3, 9], max_gram_length=3,
    ngram_indexes=[6, 1, 2, 0, 4, 3, 5], weights=[0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5]
"""


@pytest.mark.parametrize(("mode", "shortest", "skips"), [("TF", 1, 2), ("IDF", 2, 0), ("TFIDF", 1, 50)])
def test_tf_idf(mode, shortest, skips):
    body = (
        f'y = TfIdfVectorizer<mode="{mode}", min_gram_length={shortest}, max_skip_count={skips}, {NGRAMS}>(x)'
    )
    compare_at(build("int32[a, b] x", body), [(3, 200), (1, 1), (2, 0), (9, 4)])


def test_tf_idf_refuses_a_broken_pool():
    body = f'y = TfIdfVectorizer<mode="TF", min_gram_length=1, max_skip_count=0, {NGRAMS}>(x)'
    with pytest.raises(supple.ModelError, match="within the pool"):
        supple.compile(build("int32[a] x", body.replace("3, 9]", "3, 99]")))
