"""Checkpoints resume bit for bit, and are whole or refused."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import supple
from perceptron import assert_same_bits, batch, initial_weights, perceptron
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from toy_models import from_text

from tests.gpu.running import python_environment

RELEASED = Path(__file__).parent / "formats"


def trained(steps, optimizer=None, **options):
    trainer = supple.Trainer(
        perceptron(dropout=True), "cross_entropy", optimizer or supple.AdamW(0.02), **options
    )
    for step in range(steps):
        trainer.step(*batch(5 + step))
    return trainer


@pytest.mark.parametrize("device", ["cpu", "opencl"])
@pytest.mark.parametrize("kind", ["SGD", "AdamW"])
def test_training_resumes_bit_for_bit(kind, device, tmp_path):
    def optimizer(lr):
        return supple.SGD(lr, momentum=0.9, dampening=0.1) if kind == "SGD" else supple.AdamW(lr)

    first = trained(3, optimizer(0.1 / 3), seed=7, device=device)
    first.save(tmp_path / "checkpoint", notes={"epoch": 2, "name": "\udcff<é>"})
    second = trained(1, optimizer(1), device=device)
    assert second.restore(tmp_path / "checkpoint") == {"epoch": 2, "name": "\udcff<é>"}
    assert (second.steps, second.optimizer) == (3, first.optimizer)
    for step in range(3):
        assert first.step(*batch(8, step)) == second.step(*batch(8, step))
    assert_same_bits(second.weights, first.weights)


def test_dropout_differs_with_the_step_and_the_seed():
    losses = [
        [trainer.step(*batch(8)) for _ in range(2)]
        for trainer in (trained(0, supple.SGD(0), seed=seed) for seed in (1, 2, 1))
    ]
    assert losses[0] == losses[2]
    assert len({*losses[0], *losses[1]}) == 4


def test_the_file_is_safetensors(tmp_path):
    trainer = trained(2)
    trainer.save(tmp_path / "first")
    tensors = load_file(tmp_path / "first")
    assert_same_bits({name: tensors[name] for name in trainer.weights}, trainer.weights)
    assert tensors["optimizer.exp_avg_sq.w1"].shape == initial_weights()["w1"].shape
    with safe_open(tmp_path / "first", "numpy") as file:
        save_file(tensors, tmp_path / "second", file.metadata())
    trainer.step(*batch(3))
    trainer.restore(tmp_path / "second")
    assert trainer.steps == 2


def test_every_released_version_opens():
    trainer = trained(0)
    assert trainer.restore(RELEASED / "version-1.safetensors") == {"epoch": 1}
    assert (trainer.steps, trainer.optimizer) == (3, supple.AdamW(0.02))
    twin = trained(3)
    assert trainer.step(*batch(8)) == pytest.approx(twin.step(*batch(8)), rel=1e-5)
    np.testing.assert_allclose(trainer.weights["w1"], twin.weights["w1"], atol=1e-5)


def test_names_stay_text(tmp_path):
    model = from_text(
        "m (float[n, 2] x) => (float[n, 2] y) { s = Mul(x, a)  t = Add(s, b)  y = Add(t, c) }",
        **{name: np.ones(2, np.float32) for name in "abc"},
    )
    names = ["__metadata__", 'é"\n[*]', "optimizer.exp_avg.__metadata__"]
    for node, initializer, name in zip(model.graph.node, model.graph.initializer, names, strict=True):
        node.input[1] = initializer.name = name
    first, second = supple.Trainer(model), supple.Trainer(model)
    first.step(*[np.ones((1, 2), np.float32)] * 2)
    first.save(tmp_path / "checkpoint")
    second.restore(tmp_path / "checkpoint")
    assert_same_bits(second.weights, first.weights)
    assert len(load_file(tmp_path / "checkpoint")) == 9
    assert list(supple.Trainer(model, train=names[1]).weights) == names[1:2]


def test_damage_is_refused_and_changes_nothing(tmp_path):
    path = tmp_path / "checkpoint"
    trained(2).save(path)
    whole = path.read_bytes()
    header = 8 + int.from_bytes(whole[:8], "little")
    flipped = [
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        for at in range(0, len(whole), 7)
        if whole[at] != 32
    ]
    trainer = trained(0)
    for content in [
        b"",
        whole[:5],
        whole[: header - 9],
        whole[:-1],
        b"\x10" + bytes(7) + b"[" * 16,
        *flipped,
    ]:
        path.write_bytes(content)
        with pytest.raises(supple.Error, match="checkpoint"):
            trainer.restore(path)
    assert trainer.steps == 0
    assert_same_bits(trainer.weights, initial_weights())


def test_a_checkpoint_of_something_else_is_refused(tmp_path):
    path = tmp_path / "checkpoint"
    trained(1, freeze="b1").save(path)
    for options, message in [
        ({}, 'it lacks "optimizer.exp_avg.b1"'),
        ({"freeze": "b*"}, 'it has "b2", which this trainer does not train'),
        (
            {"freeze": "b1", "optimizer": supple.Adam()},
            'its optimizer is "AdamW", but this trainer\'s is Adam',
        ),
    ]:
        with pytest.raises(supple.InputError, match=message):
            trained(0, **options).restore(path)
    trainer = trained(0)
    save_file(initial_weights(), path)
    with pytest.raises(supple.InputError, match="use set_weights"):
        trainer.restore(path)
    save_file(initial_weights(), path, {"supple": json.dumps({"version": 2})})
    with pytest.raises(supple.UnsupportedError, match="newer"):
        trainer.restore(path)
    with pytest.raises(supple.ModelError, match="missing"):
        trainer.restore(tmp_path / "missing")
    with pytest.raises(supple.InputError, match="cannot write"):
        trainer.save(tmp_path / "missing/checkpoint")


LARGE = """
import numpy as np, supple, toy_models
text = "m (float[n] x) => (float[n] y) { y = Mul(x, w) }"
trainer = supple.Trainer(toy_models.from_text(text, w=np.ones(2_000_000, np.float32)))
"""
SAVES = """
import sys
while True:
    trainer.step(trainer.weights["w"], np.zeros(2_000_000))
    print("saving", flush=True)
    trainer.save(sys.argv[1], notes=trainer.steps)
"""


def test_a_kill_during_a_save_leaves_the_last_checkpoint_whole(tmp_path):
    path, scope = tmp_path / "checkpoint", {}
    exec(LARGE, scope)
    for delay in (0.002, 0.006, 0.015):
        command = [sys.executable, "-c", LARGE + SAVES, path]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=python_environment()) as child:
            assert [child.stdout.readline() for _ in range(3)] == [b"saving\n"] * 3
            time.sleep(delay)
            child.kill()
        assert scope["trainer"].restore(path) == scope["trainer"].steps >= 2
