"""A whole training step beside eager PyTorch and `jax.jit`. Each framework is imported where it is used."""

import multiprocessing
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import supple

from benchmarks import zoo
from benchmarks.document import markdown_table
from benchmarks.part import Goal, Report, Settings
from benchmarks.probes import status_bytes
from benchmarks.result import paired_ratio
from benchmarks.table import conditions, milliseconds
from benchmarks.timing import take_turns
from examples import digits, fine_tune

Step = Callable[[], float]

_CLASSES = 2
_RATE = 2e-5
# Rows and tokens. Memory is measured at the second.
_BATCHES = [(8, 32), (16, 64), (32, 128)]


def _torch_step(module: Any, logits: Callable[[], Any], labels: Any, **settings: Any) -> Step:
    import torch

    optimizer, targets = torch.optim.Adam(module.parameters(), **settings), torch.from_numpy(labels)

    def step() -> float:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(logits(), targets)
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    return step


def _torch_digits(batch: digits.Digits, fused: bool) -> Step:
    import torch
    from torch import nn

    module = nn.Sequential(
        nn.Linear(digits.PIXELS, digits.HIDDEN), nn.ReLU(), nn.Linear(digits.HIDDEN, digits.CLASSES)
    )
    module.load_state_dict(
        dict(zip(module.state_dict(), map(torch.from_numpy, digits.initial_weights().values()), strict=True))
    )
    return _torch_step(module, partial(module, torch.from_numpy(batch.images)), batch.labels, fused=fused)


def _jax_digits(batch: digits.Digits) -> Step:
    """The whole step is one jitted function, which is given its buffers and finds the batch on its device."""
    import jax
    from jax import numpy as jnp

    def loss_of(weights: Any, images: Any, labels: Any) -> Any:
        logits = jax.nn.relu(images @ weights[0] + weights[1]) @ weights[2] + weights[3]
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()

    @partial(jax.jit, donate_argnums=0)
    def update(state: Any, images: Any, labels: Any) -> Any:
        weights, means, squares, count = state
        loss, gradients = jax.value_and_grad(loss_of)(weights, images, labels)
        means = [0.9 * mean + 0.1 * new for mean, new in zip(means, gradients, strict=True)]
        squares = [0.999 * square + 0.001 * new * new for square, new in zip(squares, gradients, strict=True)]
        weights = [
            weight - 1e-3 / (1 - 0.9**count) * mean / (jnp.sqrt(square / (1 - 0.999**count)) + 1e-8)
            for weight, mean, square in zip(weights, means, squares, strict=True)
        ]
        return (weights, means, squares, count + 1), loss

    weights = [jnp.array(weight.T) for weight in digits.initial_weights().values()]
    state = weights, list(map(jnp.zeros_like, weights)), list(map(jnp.zeros_like, weights)), jnp.float32(1)
    arrays = list(map(jnp.array, batch))

    def step() -> float:
        nonlocal state
        state, loss = update(state, *arrays)
        return float(loss)

    return step


def _digit_steps(threads: int) -> dict[str, Step]:
    train = digits.load_digits()[0]
    rows = next(digits.batches(len(train.labels), 1))
    batch = digits.Digits(train.images[rows], train.labels[rows])
    trainer = supple.Trainer(digits.build_network(), "cross_entropy", threads=threads)
    return {
        "supple": partial(trainer.step, *batch),
        "eager": _torch_digits(batch, fused=False),
        "fused": _torch_digits(batch, fused=True),
        "jax": _jax_digits(batch),
    }


def _text_batch(rows: int, length: int) -> tuple[zoo.Feeds, Any]:
    return zoo.make_feeds("minilm", zoo.Sizes(rows, length)), np.arange(rows) % _CLASSES


def _supple_minilm(path: Path, threads: int, rows: int, length: int) -> Step:
    trainer = supple.Trainer(path, "cross_entropy", supple.Adam(_RATE), threads=threads)
    return partial(trainer.step, *_text_batch(rows, length))


def _torch_minilm(threads: int, rows: int, length: int, fused: bool) -> Step:
    """With no dropout, as in the ONNX model."""
    import torch
    import transformers

    torch.set_num_threads(threads)
    encoder = transformers.AutoModel.from_pretrained(
        "sentence-transformers/all-MiniLM-L6-v2", add_pooling_layer=False
    )
    head = torch.nn.Linear(fine_tune.WIDTH, _CLASSES)
    head.load_state_dict(
        {"weight": torch.from_numpy(fine_tune.head_weight(_CLASSES)), "bias": torch.zeros(_CLASSES)}
    )
    feeds, labels = _text_batch(rows, length)
    tensors = {name: torch.from_numpy(value) for name, value in feeds.items()}
    module = torch.nn.ModuleList([encoder, head]).eval()
    return _torch_step(
        module, lambda: head(encoder(**tensors).last_hidden_state[:, 0]), labels, lr=_RATE, fused=fused
    )


def _grown_bytes(make_step: Callable[[], Step], imports_torch: bool) -> int:
    """The peak of a fresh process, less what it held once it had imported its framework."""
    if imports_torch:
        import torch._dynamo  # noqa: F401
        from transformers import BertModel  # noqa: F401
    before = status_bytes("VmRSS")
    step = make_step()
    for _ in range(4):
        step()
    return status_bytes("VmHWM") - before


def _time(title: str, steps: Mapping[str, Step], rounds: int) -> dict[str, list[float]]:
    print(f"Measuring {title}", file=sys.stderr)
    curves = {name: [step() for _ in range(4)] for name, step in steps.items()}
    for name, curve in curves.items():
        np.testing.assert_allclose(
            curve, curves["eager"], rtol=2e-3, err_msg=f"{title}: the losses of {name}"
        )
    return take_turns(steps, rounds)


def _table(rows: Mapping[str, Mapping[str, list[float]]]) -> str:
    peers = {"eager": "eager", "fused": "eager, fused Adam", "jax": "jax.jit"}
    lines = [
        ["Step with Adam, ms", "Supple", *peers.values(), *(f"speed / {title}" for title in peers.values())]
    ]
    for title, seconds in rows.items():
        times = [
            milliseconds(statistics.median(seconds[name])) if name in seconds else ""
            for name in ["supple", *peers]
        ]
        ratios = [
            f"{paired_ratio(seconds[name], seconds['supple']):.2f}x" if name in seconds else ""
            for name in peers
        ]
        lines.append([title, *times, *ratios])
    return markdown_table(lines)


def measure_training(settings: Settings) -> Report:
    import torch

    from benchmarks.inductor import keep_freed_memory

    keep_freed_memory()
    threads = settings.threads
    torch.set_num_threads(threads)
    small = _time("the digits", _digit_steps(threads), settings.rounds)
    large = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "classifier.onnx")
        onnx.save(fine_tune.with_head(onnx.load(zoo.model_path("minilm", "published")), _CLASSES), path)
        for size in _BATCHES:
            steps = {"supple": _supple_minilm(path, threads, *size)}
            steps |= {
                name: _torch_minilm(threads, *size, fused=name == "fused") for name in ("eager", "fused")
            }
            title = "MiniLM-L6, {} x {}".format(*size)
            large[title] = _time(title, steps, settings.rounds)
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            ours = pool.apply(_grown_bytes, [partial(_supple_minilm, path, threads, *_BATCHES[1]), False])
            eager = pool.apply(
                _grown_bytes, [partial(_torch_minilm, threads, *_BATCHES[1], fused=False), True]
            )
    goals = [
        Goal("Digits step over eager", paired_ratio(small["eager"], small["supple"]), 3),
        Goal("Digits step over jax.jit", paired_ratio(small["jax"], small["supple"]), 1.5),
        Goal(
            "MiniLM step over eager, at worst",
            min(paired_ratio(x["eager"], x["supple"]) for x in large.values()),
            1.3,
        ),
        Goal("MiniLM step's memory over eager's", ours / eager, 1, at_most=True),
    ]
    memory = (
        "Peak memory for MiniLM at {} x {}: ".format(*_BATCHES[1])
        + f"{ours / 1e6:.0f} MB, and {eager / 1e6:.0f} MB in eager."
    )
    versions = f"PyTorch {torch.__version__.partition('+')[0]}, JAX {version('jax')}."
    table = _table({f"784-128-10, batch {digits.BATCH}": small} | large)
    return Report(f"{table}\n\n{memory}\n\n{conditions(settings, peers=False)}\n{versions}", goals)
