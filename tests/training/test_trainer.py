"""What a trainer trains, and what it does with steps that go wrong."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import supple
from perceptron import CLASSES, assert_same_bits, batch, initial_weights, perceptron
from toy_models import encoder, encoder_feeds, from_text

DEVICES = ["cpu", "opencl"]
X, LABELS = batch(9)


def test_the_first_loss_is_the_models_own_and_the_model_stays():
    model = supple.compile(perceptron())
    before = model(X)
    trainer = supple.Trainer(model)
    assert [str(spec) for spec in (*trainer.inputs, *trainer.labels)] == [
        "x: float32[batch, 6]",
        "labels: float32[batch, 4]",
    ]
    assert trainer.step({"x": X}, np.zeros((9, CLASSES))) == pytest.approx(np.mean(before**2))
    np.testing.assert_array_equal(model(X), before)
    after = trainer.model()(X)
    assert trainer.step((X,), np.zeros((9, CLASSES), int)) == pytest.approx(np.mean(after**2))
    assert trainer.steps == 2


def test_the_devices_give_one_loss_curve():
    curves = []
    for device in [*DEVICES, "auto"]:
        trainer = supple.Trainer(perceptron(dropout=True), "cross_entropy", supple.Adam(0.01), device=device)
        curves.append([trainer.step(*batch(1 + step % 40, step % 3)) for step in range(60)])
    np.testing.assert_allclose(curves[1:], [curves[0]] * 2, rtol=1e-4)


def test_the_threads_change_no_bit():
    trainers = [supple.Trainer(perceptron(), "cross_entropy", threads=threads) for threads in (1, 3)]
    for trainer in trainers:
        for rows in (3000, 5):
            trainer.step(*batch(rows))
    assert_same_bits(*(trainer.weights for trainer in trainers))


@pytest.mark.parametrize(
    ("arguments", "trained"),
    [
        ({"freeze": "w1"}, ["b1", "w2", "b2"]),
        ({"freeze": ["*1"]}, ["w2", "b2"]),
        ({"train": "b*", "freeze": "b2"}, ["b1"]),
    ],
)
def test_frozen_weights_stay(arguments, trained, tmp_path):
    trainer = supple.Trainer(perceptron(), "cross_entropy", supple.AdamW(0.1), **arguments)
    assert list(trainer.weights) == trained
    trainer.step(X, LABELS)
    trainer.export_onnx(tmp_path / "trained.onnx")
    stored = {
        each.name: onnx.numpy_helper.to_array(each)
        for each in onnx.load(tmp_path / "trained.onnx").graph.initializer
    }
    assert [
        name for name, old in initial_weights().items() if not np.array_equal(stored[name], old)
    ] == trained


def test_constants_settings_and_unused_weights_are_left_alone():
    text = """m (float[n, 2] x) => (float[n, 1] y, float[n, 2] other) {
        normal = BatchNormalization(x, gain, shift, mean, variance)
        masked = Add(normal, mask)
        scaled = Mul(masked, scale)
        shares = Softmax(scaled)
        powers = Pow(shares, exponents)
        shown = Greater(visible, root)
        chosen = Where(shown, token, powers)
        product = MatMul(chosen, weight)
        sum = Add(product, bias)
        y = Div(sum, root)
        other = Mul(x, unused)
    }"""
    pairs = {
        name: np.ones(2, np.float32)
        for name in ("gain", "shift", "mean", "variance", "visible", "token", "unused")
    }
    ones = {"scale": [1], "exponents": [1], "weight": [2, 1], "bias": [1], "root": []}
    model = from_text(
        text,
        mask=np.array([0, -1e4], np.float32),
        **pairs,
        **{k: np.ones(v, np.float32) for k, v in ones.items()},
    )
    assert list(supple.Trainer(model).weights) == ["gain", "shift", "token", "weight", "bias"]
    assert list(supple.Trainer(model, train=["root", "s*"]).weights) == ["shift", "root"]
    assert list(supple.Trainer(model, output="other").weights) == ["unused"]


@pytest.mark.parametrize("op", ["Round", "Sign"])
def test_a_weight_that_would_never_learn_is_refused(op):
    text = "m (float[n, 2] x) => (float[n, 2] y) { whole = Round(w)  z = Mul(x, whole)  y = Add(z, b) }"
    model = from_text(text.replace("Round", op), w=np.ones(2, np.float32), b=np.ones(2, np.float32))
    with pytest.raises(
        supple.UnsupportedError, match=rf'weight "w" .* node "make_whole" \({op}\).*: freeze it'
    ):
        supple.Trainer(model)
    assert list(supple.Trainer(model, freeze="w").weights) == ["b"]


def test_a_model_may_compute_its_own_loss():
    model = from_text(
        "m (float[n] x) => (float loss) { d = Sub(x, w)  s = Mul(d, d)  loss = ReduceMean<keepdims = 0>(s) }",
        w=np.array(0, np.float32),
    )
    trainer = supple.Trainer(model, None, supple.SGD(0.5), train="w")
    assert trainer.step(np.array([2, 4], np.float32)) == 10
    assert trainer.weights["w"] == 3


def test_the_classes_of_a_sequence_are_its_last_axis():
    trainer = supple.Trainer(encoder(), "cross_entropy")
    assert trainer.labels[0].shape == ("batch", "length")
    losses = [trainer.step(encoder_feeds(2, 24), np.ones((2, 24), np.int32)) for _ in range(3)]
    assert losses == sorted(losses, reverse=True)


def test_halves_have_float32_behind_them():
    trainer = supple.Trainer(perceptron(np.float16), "cross_entropy", supple.SGD(1e-4))
    start = trainer.weights["b2"]
    for _ in range(100):  # No one step is large enough to move a float16.
        trainer.step(X.astype(np.float16), np.zeros(9, int))
    assert trainer.weights["b2"].dtype == np.float16
    assert trainer.weights["b2"][0] - start[0] == pytest.approx(0.007, abs=0.003)


def with_item(array, value):
    changed = array.copy()
    changed.flat[3] = value
    return changed


@pytest.mark.parametrize("device", DEVICES)
def test_a_step_that_fails_changes_nothing(device):
    trainer, twin = (supple.Trainer(perceptron(), "cross_entropy", device=device) for _ in range(2))
    for feeds, labels, message in [
        (with_item(X, np.nan), LABELS, "the loss is not finite; the step changed nothing"),
        (with_item(X, np.inf), LABELS, 'the gradient of "w1" is not finite'),
        (X, with_item(LABELS, CLASSES), "a label is negative, or not less than the number of classes"),
        (X, with_item(LABELS, -1), "a label is negative"),
        (X[:0], LABELS[:0], "the batch is empty"),
        (X, np.full(9, -100), "all its labels are ignored"),
        (X, LABELS[:8], r'the labels have the shape \[8\], but output "y" needs \[9\]'),
        (X, np.eye(CLASSES)[LABELS], "probabilities=True"),
        (X, None, 'the labels of a step are "labels", but it was given none'),
        (X, ["a"] * 9, "the labels must be int64"),
        ({"z": X}, LABELS, 'the inputs of a step are "x", but it was given "z"'),
        (X.astype(np.float64), LABELS, 'input "x": the dtype is float64'),
    ]:
        with pytest.raises(supple.InputError, match=message):
            trainer.step(feeds, labels)
        assert trainer.step(X, LABELS) == twin.step(X, LABELS)
    assert_same_bits(trainer.weights, twin.weights)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"loss": "hinge"}, 'loss must be "mse"'),
        ({"optimizer": "adam"}, "optimizer must be supple.SGD"),
        ({"freeze": "w3"}, 'freeze: no weight matches "w3"; the model has "w1", "b1"'),
        ({"freeze": "*"}, "nothing to train"),
        ({"output": "z"}, 'no output "z"'),
        ({"loss": supple.CrossEntropy(class_axis=2)}, "classes cannot be axis 2"),
        ({"max_grad_norm": float("nan")}, "max_grad_norm must be a finite number"),
        ({"seed": 0.5}, "seed must be an integer"),
        ({"distributed": True}, "mpirun"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(supple.InputError, match=message):
        supple.Trainer(perceptron(), **arguments)


def test_settings_are_checked_whenever_they_change():
    with pytest.raises(supple.InputError, match="a beta must be at least 0 and less than 1"):
        supple.Adam(betas=(0.9, 1))
    with pytest.raises(supple.InputError, match="eps must be at least"):
        supple.Adam(eps=0)
    trainer = supple.Trainer(perceptron(), "cross_entropy", supple.SGD())
    for name, value, message in [
        ("lr", -1, "lr must be"),
        ("lr", 1e300, "too large"),
        ("momentum", 0.9, "momentum"),
    ]:
        trainer.optimizer = supple.SGD()
        setattr(trainer.optimizer, name, value)
        with pytest.raises(supple.InputError, match=message):
            trainer.step(X, LABELS)
    assert_same_bits(trainer.weights, initial_weights())
    with pytest.raises(supple.UnsupportedError, match="use save and restore"):
        pickle.dumps(trainer)


@pytest.mark.parametrize("device", DEVICES)
def test_weights_can_be_set(device):
    trainer = supple.Trainer(perceptron(), "cross_entropy", supple.SGD(), device=device)
    trainer.step(X, LABELS)
    trainer.weights["w1"][:] = 0
    assert trainer.weights["w1"].any()
    with pytest.raises(supple.InputError, match=r'"b2" must be floats of the shape \[4\], not float64\[5\]'):
        trainer.set_weights({"b2": np.zeros(5)})
    trainer.set_weights({name: np.asfortranarray(x, float) for name, x in initial_weights(seed=1).items()})
    assert_same_bits(trainer.weights, initial_weights(seed=1))
    assert trainer.step(X, LABELS) == supple.Trainer(perceptron(seed=1), "cross_entropy", device=device).step(
        X, LABELS
    )


def test_it_needs_its_source_no_longer(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(perceptron(), path, save_as_external_data=True, location="data", size_threshold=0)
    trainer = supple.Trainer(path, "cross_entropy", freeze="w1")
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    gc.collect()
    trainer.step(X, LABELS)
    trainer.export_onnx(path)
    onnx.checker.check_model(path)
    np.testing.assert_array_equal(supple.compile(path)(X), trainer.model()(X))


def test_weights_too_large_for_one_file_lie_beside_it(tmp_path):
    trainer = supple.Trainer(perceptron())
    trainer._native.export_onnx(bytes(tmp_path / "large.onnx"), True, 100)
    assert [file.suffix for file in sorted(tmp_path.iterdir())] == [".onnx", ".data"]
    stored = onnx.load(tmp_path / "large.onnx").graph.initializer
    assert_same_bits({each.name: onnx.numpy_helper.to_array(each) for each in stored}, initial_weights())


def test_threads_take_turns():
    trainer, twin = (supple.Trainer(perceptron(), "cross_entropy") for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        losses = list(pool.map(lambda _: trainer.step(X, LABELS), range(100)))
    assert sorted(losses) == sorted(twin.step(X, LABELS) for _ in range(100))


def test_a_wrong_guess_of_the_classes_axis_has_a_hint():
    trainer = supple.Trainer(encoder(), "cross_entropy", shapes={"ids": "batch, 5", "mask": "batch, 5"})
    with pytest.raises(supple.InputError, match="class_axis"):
        trainer.step(encoder_feeds(2, 5), np.ones((2, 5), int))


def test_the_trained_model_has_no_dropout(tmp_path):
    trainer = supple.Trainer(perceptron(dropout=True))
    expected = supple.compile(perceptron())(X)
    np.testing.assert_allclose(trainer.model()(X), expected, atol=1e-6)
    trainer.export_onnx(tmp_path / "training.onnx", training=True)
    assert onnx.load(tmp_path / "training.onnx") == perceptron(dropout=True)


def test_signs_of_an_exporters_folding_are_reported():
    model = from_text(
        "m (float[n, 2] x) => (float[n, 2] y) { y = Mul(x, val_3) }", val_3=np.ones(2, np.float32)
    )
    with pytest.warns(UserWarning, match='"val_3".* optimize=False'):
        supple.Trainer(model)
