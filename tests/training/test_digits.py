"""The example that learns handwritten digits."""

import gzip
import struct

import numpy as np
import pytest
import supple
import torch
from torch import nn

from examples import digits
from tests.gpu.running import run_python

EPOCHS = 10


@pytest.fixture(scope="module")
def data():
    return digits.load_digits()


def train_in_pytorch(train):
    module = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    weights = map(torch.from_numpy, digits.initial_weights().values())
    module.load_state_dict(dict(zip(module.state_dict(), weights, strict=True)))
    optimizer, losses = torch.optim.Adam(module.parameters()), []
    images, labels = map(torch.from_numpy, train)
    for rows in digits.batches(len(labels), EPOCHS):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(module(images[rows]), labels[rows])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return module, losses


def test_it_learns_as_pytorch_does_on_each_device(data):
    train, test = data
    module, expected_losses = train_in_pytorch(train)
    expected = np.mean(module(torch.from_numpy(test.images)).argmax(1).numpy() == test.labels)
    assert expected > 0.9
    for device in ("cpu", "opencl"):
        trainer = supple.Trainer(digits.build_network(), "cross_entropy", device=device)
        losses = [
            trainer.step(train.images[rows], train.labels[rows]) for rows in digits.batches(4000, EPOCHS)
        ]
        np.testing.assert_allclose(losses, expected_losses, rtol=0.02)
        accuracy = np.mean(trainer.model()(test.images).argmax(1) == test.labels)
        assert accuracy == pytest.approx(expected, abs=0.01)


def test_the_example_reads_mnists_own_files(data, tmp_path):
    for part, (images, labels) in zip(("train", "t10k"), data, strict=True):
        pixels = (
            struct.pack(">4I", 2051, len(images), 28, 28) + (images * 255).round().astype(np.uint8).tobytes()
        )
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(pixels, 1))
        classes = struct.pack(">2I", 2049, len(labels)) + labels.astype(np.uint8).tobytes()
        (tmp_path / f"{part}-labels.idx1-ubyte").write_bytes(classes)
    result = run_python(digits.__file__, "--mnist", tmp_path, "--output", tmp_path)
    assert float(result.stdout.partition("%")[0]) > 90
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")
    assert supple.compile(tmp_path / "digits.onnx")(data[1].images).shape == (1000, 10)
