"""Gradients, losses and optimisers give what PyTorch's do."""

import numpy as np
import onnxruntime
import pytest
import supple
import torch
from perceptron import CLASSES, batch, initial_weights, perceptron
from torch.nn import functional

from tests.training.networks import Bert, Cnn, Lstm, exported, seeded, tensors

SIZES = [(3, 9), (1, 1), (5, 20)]


def assert_close(actual, expected, name, share=2e-4):
    expected = expected.detach().numpy()
    np.testing.assert_allclose(actual, expected, 0, share * np.abs(expected).max() + 2e-6, err_msg=name)


@pytest.mark.parametrize("device", ["cpu", "opencl"])
@pytest.mark.parametrize("kind", [Bert, Cnn, Lstm])
def test_gradients_at_several_shapes_from_one_compile(kind, device):
    module = seeded(kind)
    parameters = dict(module.named_parameters())
    backward = supple.grad(exported(module), list(parameters), device=device)
    for rows, length in SIZES:
        feeds = kind.batch(rows, length)[0]
        seed = torch.randn(rows, 3)
        expected = torch.autograd.grad(module(*tensors(feeds)), list(parameters.values()), seed)
        actual = backward.run(feeds | {"grad_logits": seed.numpy()})
        for name, gradient in zip(parameters, expected, strict=True):
            assert_close(actual[f"grad_{name}"], gradient, name)


@pytest.mark.parametrize("kind", [Bert, Cnn])
def test_networks_train_alike(kind, tmp_path):
    module = seeded(kind)
    trainer = supple.Trainer(exported(module), "cross_entropy", supple.SGD(0.05, momentum=0.9))
    optimizer = torch.optim.SGD(module.parameters(), 0.05, momentum=0.9)
    assert set(trainer.weights) == set(dict(module.named_parameters()))
    for seed, (rows, length) in enumerate(SIZES * 2):
        feeds, labels = kind.batch(rows, length, seed)
        optimizer.zero_grad()
        loss = functional.cross_entropy(module(*tensors(feeds)), torch.from_numpy(labels))
        loss.backward()
        optimizer.step()
        assert trainer.step(feeds, labels) == pytest.approx(loss.item(), rel=1e-4, abs=1e-6)
    for name, parameter in module.named_parameters():
        assert_close(trainer.weights[name], parameter, name)
    trainer.export_onnx(tmp_path / "trained.onnx")
    logits = onnxruntime.InferenceSession(tmp_path / "trained.onnx").run(None, feeds)[0]
    assert_close(logits, module(*tensors(feeds)), "logits")


def test_a_batch_norm_in_training_mode_updates_its_statistics():
    module = seeded(Cnn).train()
    trainer = supple.Trainer(exported(seeded(Cnn).train()), "cross_entropy", supple.SGD(0.1))
    module.load_state_dict(
        {name: torch.from_numpy(value) for name, value in trainer.weights.items()}, strict=False
    )
    feeds, labels = Cnn.batch(8, 30)
    functional.cross_entropy(module(*tensors(feeds)), torch.from_numpy(labels)).backward()
    torch.optim.SGD(module.parameters(), 0.1).step()
    trainer.step(feeds, labels)
    assert {"stem.1.running_mean", "stem.1.running_var"} < set(trainer.weights)
    for name, value in trainer.weights.items():
        assert_close(value, module.state_dict()[name], name)
    assert_close(trainer.model().run(feeds)["logits"], module.eval()(*tensors(feeds)), "logits")


class Twin:
    """The perceptron in PyTorch, in float64."""

    def __init__(self, optimizer):
        self.weights = {
            name: torch.tensor(x, requires_grad=True) for name, x in initial_weights(np.float64).items()
        }
        self.optimizer = getattr(torch.optim, type(optimizer).__name__)(
            self.weights.values(), **vars(optimizer)
        )

    def step(self, x, loss_of, most_norm=None):
        w1, b1, w2, b2 = self.weights.values()
        self.optimizer.zero_grad()
        loss = loss_of((torch.from_numpy(x) @ w1.T + b1).tanh() @ w2 + b2)
        loss.backward()
        if most_norm:
            torch.nn.utils.clip_grad_norm_(self.weights.values(), most_norm)
        self.optimizer.step()
        return loss.item()


def assert_trains_alike(optimizer, loss, make_labels, loss_of, most_norm=None):
    trainer = supple.Trainer(perceptron(np.float64), loss, optimizer, max_grad_norm=most_norm)
    twin = Twin(optimizer)
    compilations = supple.stats()["compilations"]
    for step, rows in enumerate([7, 1, 33, 7, 2]):
        x, classes = batch(rows, step, np.float64)
        labels = make_labels(classes)
        expected = twin.step(x, lambda y, labels=labels: loss_of(y, torch.from_numpy(labels)), most_norm)
        assert trainer.step(x, labels) == pytest.approx(expected, rel=1e-10)
        trainer.lr = twin.optimizer.param_groups[0]["lr"] = trainer.lr * 0.8
    for name, weight in twin.weights.items():
        np.testing.assert_allclose(trainer.weights[name], weight.detach(), 1e-9, 1e-11)
    assert supple.stats()["compilations"] == compilations


def one_hot(classes):
    return np.eye(CLASSES)[classes]


@pytest.mark.parametrize(
    "optimizer",
    [
        supple.SGD(),
        supple.SGD(0.1, weight_decay=0.1),
        supple.SGD(0.1, momentum=0.9, dampening=0.3),
        supple.SGD(0.1, momentum=0.8, weight_decay=0.01, nesterov=True),
        supple.Adam(),
        supple.Adam(0.02, betas=(0.5, 0.9), eps=1e-3, weight_decay=0.2),
        supple.AdamW(0.05),
    ],
    ids=str,
)
def test_optimizers(optimizer):
    assert_trains_alike(optimizer, "mse", one_hot, functional.mse_loss)


def test_the_optimizers_have_pytorchs_defaults():
    for ours in (supple.SGD(), supple.Adam(), supple.AdamW()):
        theirs = getattr(torch.optim, type(ours).__name__)([torch.zeros(1)]).defaults
        assert vars(ours) == {name: theirs[name] for name in vars(ours)}


def test_clipping():
    assert_trains_alike(supple.SGD(0.5), "cross_entropy", np.asarray, functional.cross_entropy, most_norm=0.9)


def test_ignored_and_smoothed_labels():
    def with_gaps(classes):
        return np.where(np.arange(len(classes)) % 3 == 1, -1, classes)

    settings = {"ignore_index": -1, "label_smoothing": 0.2}
    assert_trains_alike(
        supple.Adam(0.1),
        supple.CrossEntropy(**settings),
        with_gaps,
        lambda y, labels: functional.cross_entropy(y, labels, **settings),
    )


def test_labels_that_are_probabilities():
    loss = supple.CrossEntropy(probabilities=True)
    assert_trains_alike(
        supple.SGD(0.1), loss, lambda classes: one_hot(classes) * 0.6 + 0.1, functional.cross_entropy
    )


@pytest.mark.parametrize(
    "text",
    [
        """def huber(p: f64[B, C], t: f64[B, C]) -> (loss: f64[B, C]) {
             d[b, c] = abs(p[b, c] - t[b, c])
             loss[b, c] = select(d[b, c] < 1, d[b, c] * d[b, c] / 2, d[b, c] - 0.5)
           }""",
        """def huber(t: f64[B, C], y: f64[B, C]) -> (loss: f64[]) {
             d[b, c] = abs(y[b, c] - t[b, c])
             loss[] += select(d[b, c] < 1, d[b, c] * d[b, c] / 2, d[b, c] - 0.5) / (B * C)
           }""",
    ],
    ids=["each", "mean"],
)
def test_a_kernel_as_the_loss(text):
    assert_trains_alike(supple.SGD(0.3), supple.kernel(text), one_hot, functional.huber_loss)


def test_equal_parameters_that_the_exporter_merged_train_apart():
    module = Cnn().eval()
    model = exported(module)
    assert any(node.op_type == "Identity" for node in model.graph.node)
    trainer = supple.Trainer(model, "cross_entropy", supple.SGD(0.1))
    feeds, labels = Cnn.batch(4, 9)
    functional.cross_entropy(module(*tensors(feeds)), torch.from_numpy(labels)).backward()
    torch.optim.SGD(module.parameters(), 0.1).step()
    trainer.step(feeds, labels)
    assert set(trainer.weights) == set(dict(module.named_parameters()))
    for name, parameter in module.named_parameters():
        assert_close(trainer.weights[name], parameter, name)
