"""This process's place in a job that `mpirun` started."""

import atexit
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from supple import _native
from supple._errors import InputError


def _leave() -> None:
    # After an exception that nothing caught, the others may be waiting anywhere. mpirun ends them all.
    if not hasattr(sys, "last_value"):
        _native.leave_ranks()


@cache
def _join() -> tuple[int, int]:
    place = _native.join_ranks()
    atexit.register(_leave)
    return place


def place_in_job(distributed: object) -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    if distributed is False:
        return 0, 1
    if _native.launched_ranks() > 1:
        return _join()
    if distributed:
        raise InputError("distributed=True needs several processes: start them with mpirun -n N")
    return 0, 1


@contextmanager
def telling_others(ranks: int, timeout: float) -> Iterator[None]:
    """What fails here fails in the other ranks too, which would otherwise wait for this one."""
    try:
        yield
    except BaseException:
        if ranks > 1:
            _native.report_failure(timeout)
        raise
