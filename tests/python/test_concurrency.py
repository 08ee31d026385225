import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import supple
from toy_models import assert_encodes, encoder, encoder_feeds

THREADS = 8
# Small calls run on the calling thread, and large ones on the pool.
FEEDS = [encoder_feeds(1 + seed % 5, 1 + seed**2, seed) for seed in range(24)]
LARGE = encoder_feeds(16, 1024)


@pytest.fixture(scope="module")
def model():
    return supple.compile(encoder(), threads=2)


def assert_same_bits(outputs, expected):
    for name, array in expected.items():
        np.testing.assert_array_equal(outputs[name], array, strict=True)


def test_eight_threads_get_the_answers_of_one(model):
    expected = [model.run(feeds) for feeds in FEEDS]
    start = threading.Barrier(THREADS)

    def work(seed):
        start.wait()
        order = np.random.default_rng(seed).integers(len(FEEDS), size=100)
        for case in order:
            assert_same_bits(model.run(FEEDS[case]), expected[case])
            # One thread's failure must reach no other.
            if case == seed:
                with pytest.raises(supple.InputError, match=f"index {1000 + seed} "):
                    model.run(LARGE | {"ids": np.full_like(LARGE["ids"], 1000 + seed)})

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(THREADS)))


def test_threads_may_compile_at_once():
    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(supple.compile, [encoder()] * 4))
    for model in models:
        assert_encodes(model.run(FEEDS[3]), FEEDS[3])


@pytest.mark.parametrize("activity", ["run", "compile"])
def test_the_gil_is_released(model, activity):
    source = encoder().SerializeToString()
    act = {"run": lambda: model.run(LARGE), "compile": lambda: supple.compile(source)}[activity]
    stop = threading.Event()
    finished = []

    def work():
        while not stop.is_set() and len(finished) < 200:
            finished.append(bool(act()))

    # With no forced switches, this thread runs before the worker ends only if Supple lets go of the GIL.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        worker = threading.Thread(target=work)
        worker.start()
        stop.set()
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert 0 < len(finished) < 200


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_runs_and_compiles(model):
    expected = model.run(LARGE)

    def in_child():
        assert_same_bits(model.run(LARGE), expected)
        assert_same_bits(supple.compile(encoder(), threads=2).run(LARGE), expected)

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join(timeout=60)
    status = child.exitcode
    child.kill()
    assert status == 0
    assert_same_bits(model.run(LARGE), expected)
