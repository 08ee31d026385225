"""What each rank of a test's job runs: `ranks.py SCENARIO FOLDER`."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import supple
from perceptron import batch, perceptron
from toy_models import from_text

RANK = int(os.environ.get("OMPI_COMM_WORLD_RANK", "0"))
# The rows of each batch, and how many of them go to rank 0.
SHARES = [(16, 8), (9, 2), (5, 0), (3, 3), (40, 39)]


def make_trainer(**options):
    options = {"optimizer": supple.Adam(0.01), "max_grad_norm": 1.0, "bucket_bytes": 200} | options
    return supple.Trainer(perceptron(seed=RANK), "cross_entropy", **options)


def train(trainer):
    losses = []
    for rows, cut in SHARES:
        own = slice(None) if trainer.ranks == 1 else slice(cut, None) if trainer.rank else slice(cut)
        losses.append(trainer.step(*(each[own] for each in batch(rows))))
    return losses


def shards(folder):
    for device in ("cpu", "opencl"):
        trainer = make_trainer(device=device)
        np.savez(folder / f"{device}-{trainer.rank}.npz", losses=train(trainer), **trainer.weights)


def mistakes(folder):
    """Each is made by rank 1 alone, and the job goes on."""
    trainer, (x, labels), messages = make_trainer(), batch(4), []
    for wrong_x, wrong_labels, lr in [
        (x * np.nan, labels, 0.01),
        (x, labels[:3], 0.01),
        (x, None, 0.01),
        (x, labels, 1),
    ]:
        trainer.lr = lr if RANK else 0.01
        try:
            trainer.step(*((wrong_x, wrong_labels) if RANK else (x, labels)))
        except supple.Error as error:
            messages.append(str(error))
    trainer.lr = 0.01
    np.savez(folder / f"cpu-{RANK}.npz", losses=train(trainer), messages=messages, **trainer.weights)


def frozen(folder):
    make_trainer(freeze="w1")


def statistics(folder):
    text = """m (float[n, 2] x) => (float[n, 2] y) {
        y, next_mean, next_variance = BatchNormalization<training_mode = 1>(x, gain, shift, mean, variance)
    }"""
    weights = {name: np.ones(2, np.float32) for name in ("gain", "shift", "mean", "variance")}
    trainer = supple.Trainer(from_text(text, **weights))
    x = np.array([[1, 2], [5, 0]], np.float32)[: 2 * RANK]
    trainer.step(x, x)
    np.testing.assert_allclose(trainer.weights["mean"], [1.2, 1], rtol=1e-6)


def ends(how):
    trainer = make_trainer(timeout=3 if how == "stalls" else 600)
    trainer.step(*batch(4))
    if RANK == 1 and how == "raises":
        raise KeyError("the data is missing")
    if RANK == 1 and how == "leaves":
        return
    if RANK == 1:
        signal.raise_signal(signal.SIGKILL) if how == "dies" else signal.pause()
    trainer.step(*batch(4))


if __name__ == "__main__":
    scenario = {each.__name__: each for each in (shards, mistakes, frozen, statistics)}.get(sys.argv[1])
    scenario(Path(sys.argv[2])) if scenario else ends(sys.argv[1])
