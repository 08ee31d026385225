"""Keeps `fork` from catching another thread in the compiler, whose locks the child could never take."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Gate:
    def __init__(self) -> None:
        self._compiling: list[int] = []
        self._reset()
        os.register_at_fork(before=self._close, after_in_parent=self._open, after_in_child=self._reset)

    @contextmanager
    def compiling(self) -> Iterator[None]:
        """A fork waits until every other thread has left this."""
        thread = threading.get_ident()
        with self._changed:
            self._changed.wait_for(lambda: self._waiting_forks == 0 or thread in self._compiling)
            self._compiling.append(thread)
        try:
            yield
        finally:
            with self._changed:
                self._compiling.remove(thread)
                self._changed.notify_all()

    def _close(self) -> None:
        self._changed.acquire()
        self._waiting_forks += 1
        self._changed.wait_for(lambda: set(self._compiling) <= {threading.get_ident()})

    def _open(self) -> None:
        self._waiting_forks -= 1
        self._changed.notify_all()
        self._changed.release()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._waiting_forks = 0
        self._compiling = [thread for thread in self._compiling if thread == threading.get_ident()]


compiling = _Gate().compiling
