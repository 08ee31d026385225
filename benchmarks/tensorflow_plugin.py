"""The TensorFlow plugin beside plain TensorFlow and XLA. Importing this module imports TensorFlow."""

import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
import supple.tensorflow
import tensorflow as tf

from benchmarks import keras_models
from benchmarks.document import markdown_table
from benchmarks.keras_models import NETWORKS, Network, seeded
from benchmarks.part import Goal, Report, Settings
from benchmarks.result import paired_ratio
from benchmarks.table import conditions, milliseconds
from benchmarks.timing import take_turns, wait_until_idle

_REQUESTS, _SHORTEST, _LONGEST = 200, 8, 128
_REQUESTS_PER_TURN = 10
_DIGITS, _BATCH = 25600, 128
_PEERS = "TensorFlow", "XLA"
Engine = Callable[[Any], Any]


def _engines(model: keras.Model) -> dict[str, Engine]:
    """Each traces once, with open sizes."""
    signature = [tf.TensorSpec(model.inputs[0].shape, model.inputs[0].dtype)]
    return {
        "Supple": supple.tensorflow.function(model, strict=True),
        "TensorFlow": tf.function(model, input_signature=signature),
        "XLA": tf.function(model, input_signature=signature, jit_compile=True),
    }


def _require_agreement(engines: Mapping[str, Engine], x: Any) -> None:
    expected = engines["TensorFlow"](x).numpy()
    np.testing.assert_allclose(engines["Supple"](x), expected, rtol=0, atol=1e-4 * np.abs(expected).max())


def _row(title: str, seconds: Mapping[str, Sequence[float]]) -> list[str]:
    ratios = (f"{paired_ratio(seconds[peer], seconds['Supple']):.2f}x" for peer in _PEERS)
    return [title, *(milliseconds(statistics.median(own)) for own in seconds.values()), *ratios]


def _measure_network(network: Network, rounds: int) -> list[str]:
    print(f"Measuring {network.title}", file=sys.stderr)
    engines, x = _engines(seeded(network.build)), tf.constant(network.inputs(*network.typical))
    engines["XLA"](x)
    _require_agreement(engines, x)
    seconds = take_turns({name: partial(engine, x) for name, engine in engines.items()}, rounds)
    return _row("{}, {} x {}".format(network.title, *network.typical), seconds)


def _serve(engines: Mapping[str, Engine], requests: Sequence[Any]) -> dict[str, float]:
    """The seconds that each engine takes for all the requests."""
    totals = dict.fromkeys(engines, 0.0)
    for turn, first in enumerate(range(0, len(requests), _REQUESTS_PER_TURN)):
        for name in reversed(list(engines)) if turn % 2 else engines:
            wait_until_idle()
            start = time.perf_counter()
            for request in requests[first : first + _REQUESTS_PER_TURN]:
                engines[name](request).numpy()
            totals[name] += time.perf_counter() - start
    return totals


def _measure_stream() -> tuple[dict[str, float], dict[str, float]]:
    """From the first call on, with all tracing and compiling; and the same requests again."""
    print("Measuring a stream of requests", file=sys.stderr)
    lengths = np.random.default_rng(0).integers(_SHORTEST, _LONGEST + 1, _REQUESTS)
    requests = [tf.constant(keras_models.tokens(1, length)) for length in lengths]
    engines = _engines(seeded(keras_models.encoder))
    first, again = _serve(engines, requests), _serve(engines, requests)
    _require_agreement(engines, requests[0])
    return first, again


def _measure_fit(rounds: int) -> dict[str, list[float]]:
    """Keras's own work for each step is part of its time."""
    print("Measuring fit", file=sys.stderr)
    random = np.random.default_rng(0)
    images, labels = random.random((_DIGITS, 784), np.float32), random.integers(0, 10, _DIGITS)
    epochs = {}
    for name in ("Supple", *_PEERS):
        model = seeded(keras_models.digit_network)
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile("adam", loss, metrics=["accuracy"], jit_compile=name == "XLA")
        model = supple.tensorflow.function(model, strict=True) if name == "Supple" else model
        epochs[name] = partial(model.fit, images, labels, batch_size=_BATCH, verbose=0)
        epochs[name]()
    return {name: [one * _BATCH / _DIGITS for one in own] for name, own in take_turns(epochs, rounds).items()}


def measure_tensorflow(settings: Settings) -> Report:
    """TensorFlow and Supple each use every core."""
    rows = [_measure_network(network, settings.rounds) for network in NETWORKS.values()]
    rows.append(
        _row(f"`fit` of 784-128-10 with Adam, a step of {_BATCH}", steps := _measure_fit(settings.rounds))
    )
    first, again = _measure_stream()
    heading = ["Supple", *_PEERS, *(f"speed / {peer}" for peer in _PEERS)]
    stream = [
        [
            title,
            *(f"{one:.1f}" for one in totals.values()),
            *(f"{totals[peer] / totals['Supple']:.2f}x" for peer in _PEERS),
        ]
        for title, totals in [("in all, with tracing and compiling", first), ("steady state", again)]
    ]
    goals = [
        Goal("Keras `fit` step over TensorFlow", paired_ratio(steps["TensorFlow"], steps["Supple"]), 1),
        Goal("Stream over TensorFlow, steady state", again["TensorFlow"] / again["Supple"], 1.75),
        Goal("Stream over XLA, steady state", again["XLA"] / again["Supple"], 1.1),
    ]
    title = f"{_REQUESTS} requests of {_SHORTEST} to {_LONGEST} tokens, s"
    tables = markdown_table([["ms", *heading], *rows]), markdown_table([[title, *heading], *stream])
    versions = f"TensorFlow {tf.__version__} with oneDNN, Keras {keras.__version__}."
    return Report("\n\n".join([*tables, f"{conditions(settings, peers=False)}\n{versions}"]), goals)
