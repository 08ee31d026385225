"""Pickles, forks and signals."""

import copy
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
import supple
from toy_models import assert_encodes, encoder, encoder_feeds, encoder_weights

from tests.onnx.support import build, floats

FEEDS = encoder_feeds(3, 7)
NAMES = ("tokens", "pooled")
KINDS = {
    "model": (supple.compile, lambda model: model.run(FEEDS).values()),
    "session": (supple.InferenceSession, lambda session: session.run(None, FEEDS)),
    "backend": (lambda path: supple.onnx_backend.prepare(path), lambda prepared: prepared.run(FEEDS)),
}
ENDLESS = """
    y = Loop("", go, x) <body = step (int64 i, bool more, float[1] before) => (again, after) {
        again = Identity(more)
        after = Sin(before)
    }>
"""


@pytest.fixture(scope="module")
def pickled():
    return pickle.dumps(supple.compile(encoder()))


@pytest.mark.parametrize(("make", "run"), KINDS.values(), ids=KINDS)
def test_a_copy_needs_no_file_and_no_compiler(make, run, tmp_path):
    onnx.save(encoder(), tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    original = make(tmp_path / "model.onnx")
    for path in tmp_path.iterdir():
        path.unlink()
    before = supple.stats()
    copies = [
        copy.deepcopy(original),
        *(pickle.loads(pickle.dumps(original, protocol)) for protocol in (2, 5)),
    ]
    del original
    for duplicate in copies:
        assert_encodes(dict(zip(NAMES, run(duplicate), strict=True)), FEEDS)
    assert supple.stats() == before


def test_another_process_loads_a_pickle(pickled):
    program = "import pickle, sys; model, feeds = pickle.load(sys.stdin.buffer); "
    program += "pickle.dump(model.run(feeds), sys.stdout.buffer)"
    given = pickle.dumps((pickle.loads(pickled), FEEDS))
    output = subprocess.check_output(
        [sys.executable, "-c", program], input=given, cwd=Path(supple.__file__).parents[1]
    )
    assert_encodes(pickle.loads(output), FEEDS)


def test_a_model_with_state_pickles():
    source = build("float[1] x, float[1] before", "after = Add(x, before) y = Neg(after)", "y, after")
    model = copy.deepcopy(supple.compile(source, state={"before": "after"}))
    state = model.new_state()
    assert [model(floats(2), state=state)[0] for _ in range(2)] == [-2, -4]


def test_a_pickle_of_a_newer_format_is_refused(pickled):
    with pytest.raises(supple.UnsupportedError, match="or else has format version 127"):
        pickle.loads(pickled.replace(b"SUPPLE\n\x01", b"SUPPLE\n\x7f"))


@pytest.mark.parametrize(
    "part", [b"\x7fELF", encoder_weights()["table"].tobytes()[:16]], ids=["code", "weights"]
)
def test_a_damaged_pickle_is_refused(pickled, part):
    assert part in pickled
    with pytest.raises(supple.ModelError, match="damaged"):
        pickle.loads(pickled.replace(part, part[::-1]))


def test_a_damaged_source_is_refused():
    weight = np.float32([3, 5])
    pickled = pickle.dumps(supple.compile(build("float[] x", "y = Mul(x, w)", w=weight)))
    with pytest.raises(supple.ModelError, match="damaged"):
        pickle.loads(pickled.replace(weight.tobytes(), bytes(8)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_while_other_threads_compile_and_run():
    session, large = supple.InferenceSession(encoder()), encoder_feeds(16, 512)
    lazy = supple.compile(build("float[] x", "y = Neg(x)"))
    stop = threading.Event()

    def repeat(action):
        count = 0
        while not stop.is_set():
            action(count := count + 1)

    def in_child():
        assert_encodes(dict(zip(NAMES, session.run(None, large), strict=True)), large)
        assert lazy(np.float32(2)) == -2

    actions = [
        lambda _: session.run(None, large),
        lambda _: supple.compile(encoder()),
        lambda count: lazy(np.ones([1] * (1 + count % 6), np.float32)),
    ]
    threads = [threading.Thread(target=repeat, args=[action]) for action in actions]
    for thread in threads:
        thread.start()
    try:
        for _ in range(3):
            child = multiprocessing.get_context("fork").Process(target=in_child)
            child.start()
            child.join(timeout=60)
            status = child.exitcode
            child.kill()
            assert status == 0
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def assert_ctrl_c_stops(action):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT])
    started = time.monotonic()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            action()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - started < 5


def test_ctrl_c_stops_an_endless_loop():
    model = supple.compile(build("bool go, float[1] x", ENDLESS))
    assert_ctrl_c_stops(lambda: model(np.True_, floats(1)))
    assert model(np.False_, floats(1)) == 1


def test_ctrl_c_stops_a_long_compile():
    steps = 1500
    body = " ".join(f"t{n} = Pad(x{n}, pads) x{n + 1} = Softmax(t{n})" for n in range(steps))
    source = build("float[a, 1] x0", body, f"x{steps}", pads=[0, 0, 0, 1]).SerializeToString()
    before = supple.stats()
    assert_ctrl_c_stops(lambda: supple.compile(source))
    assert supple.stats() == before


def test_terminate_stops_an_endless_loop():
    session, options = supple.InferenceSession(build("bool go, float[1] x", ENDLESS)), supple.RunOptions()
    threading.Timer(0.1, setattr, [options, "terminate", True]).start()
    with pytest.raises(supple.Error, match="terminate"):
        session.run(None, {"go": True, "x": [1]}, options)
