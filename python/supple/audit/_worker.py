"""A process that holds one engine, and does what the audit asks of it."""

import ctypes
import pkgutil
import re
import signal
import statistics
import time
import warnings
from collections.abc import Sequence
from multiprocessing.connection import Connection

from supple.audit._cases import Array, Case
from supple.audit._engines import Call, Engine

_WARM_SECONDS = 0.01
_TIMED_SECONDS = 0.02
_FEWEST_CALLS = 3
_LONGEST_MESSAGE = 400
_PLACES_IN_SOURCE = re.compile(r"(Exception from|Check '.*?' failed at) \S+:\d+: ")
_SET_PARENT_DEATH_SIGNAL = 1


class _Service:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._loaded: tuple[object, object] = (None, None)
        self._call: Call | None = None

    def survey(self) -> tuple[str, list[str]]:
        return self._engine.survey()

    def run(self, case: Case) -> list[Array] | None:
        if self._loaded[0] != (case.entry, case.model):
            self._loaded = ((case.entry, case.model), self._engine.load(case))
        if case.feeds is None:
            return None
        self._call = self._engine.bind(self._loaded[1], case)
        return self._engine.arrays(self._call())

    def run_together(self, cases: Sequence[Case]) -> list[list[Array]] | None:
        return self._engine.run_together(cases)

    def time(self) -> float:
        """The median seconds of the last call. One that is slow is timed once."""
        assert self._call is not None
        start = time.perf_counter()
        while time.perf_counter() - start < _WARM_SECONDS:
            self._call()
        if (first := time.perf_counter() - start) > _WARM_SECONDS + _TIMED_SECONDS:
            return first
        seconds: list[float] = []
        while len(seconds) < _FEWEST_CALLS or time.perf_counter() - start < first + _TIMED_SECONDS:
            before = time.perf_counter()
            self._call()
            seconds.append(time.perf_counter() - before)
        return statistics.median(seconds)


def serve(descriptor: int) -> None:
    """Answers each request with whether it went well, and its result or the error's message."""
    # One that is paused or hangs would not notice that the audit has been killed.
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, int(signal.SIGKILL))
    warnings.simplefilter("ignore")
    connection = Connection(descriptor)
    factory, device, threads = connection.recv()
    service = _Service(pkgutil.resolve_name(factory)(device, threads))
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send((True, getattr(service, method)(*arguments)))
        except Exception as error:  # An engine may raise anything.
            message = _PLACES_IN_SOURCE.sub("", " ".join(str(error).split()))
            connection.send((False, f"{type(error).__name__}: {message}"[:_LONGEST_MESSAGE]))
