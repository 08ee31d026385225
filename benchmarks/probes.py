"""Measurements that mean something only in a fresh process. `footprint.py` starts one for each."""

import importlib
import re
import time
from pathlib import Path

import numpy as np

from benchmarks import engines, zoo

_PACKAGES = {"supple": "supple", "ort": "onnxruntime"}


def _load_cold(engine: str, path: Path, threads: int) -> engines.Runner:
    if engine == "supple":
        return engines.load_supple(path, threads, cache=False)
    return engines.load_onnxruntime(path, threads)


def status_bytes(field: str) -> int:
    """Linux's own counters, because `getrusage` carries the parent's peak over into a new process."""
    match = re.search(rf"^{field}:\s*(\d+) kB", Path("/proc/self/status").read_text(), re.MULTILINE)
    assert match, f"/proc/self/status has no {field}"
    return 1024 * int(match[1])


def load_seconds(engine: str, path: Path, threads: int) -> float:
    """From an ONNX file to a model that is ready to run, not counting the import."""
    importlib.import_module(_PACKAGES[engine])
    start = time.perf_counter()
    runner = _load_cold(engine, path, threads)
    seconds = time.perf_counter() - start
    # Held until now, so that freeing the model is not timed.
    del runner
    return seconds


def load_seconds_and_peak(engine: str, path: Path, threads: int) -> tuple[float, int]:
    return load_seconds(engine, path, threads), status_bytes("VmHWM")


def peak_bytes(engine: str, path: Path, threads: int, feeds: zoo.Feeds) -> int:
    runner = _load_cold(engine, path, threads)
    for _ in range(3):
        runner(feeds)
    return status_bytes("VmHWM")


def resident_bytes_over_shapes(
    engine: str, path: Path, threads: int, model: str, largest: zoo.Sizes, checkpoints: list[int]
) -> list[int]:
    """Resident memory after each given number of random shapes."""
    runner = _load_cold(engine, path, threads)
    random = np.random.default_rng(0)
    resident = []
    for count in range(1, max(checkpoints) + 1):
        batch, length = random.integers(1, [largest.batch, largest.length], endpoint=True).tolist()
        runner(zoo.make_feeds(model, zoo.Sizes(batch, length, padded=True), seed=count))
        if count in checkpoints:
            resident.append(status_bytes("VmRSS"))
    return resident
