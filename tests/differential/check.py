"""Holds the compiled model, the reference interpreter and ONNX Runtime to one another."""

import os
import pickle
import signal
import traceback
from dataclasses import dataclass

import numpy as np
import supple
from supple._reference import Interpreter

from tests.differential.oracle import operators_in
from tests.differential.rounding import tolerance
from tests.differential.values import FLOATS

SECONDS = 60


@dataclass(frozen=True)
class Fault:
    # What a smaller case must also show to count as the same fault.
    kind: str
    detail: str


class ChildDiedError(Exception):
    pass


def isolated(function, *arguments):
    """Calls a function in a child process, so that a crash or an endless loop is reported like any fault."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            signal.setitimer(signal.ITIMER_PROF, SECONDS)
            with os.fdopen(writer, "wb") as stream:
                pickle.dump(function(*arguments), stream)
            os._exit(0)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)
    os.close(writer)
    with os.fdopen(reader, "rb") as stream:
        answer = stream.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status > 0:
        raise RuntimeError("the tester itself failed")
    if status < 0:
        raise ChildDiedError("a timeout" if status == -signal.SIGPROF else signal.Signals(-status).name)
    return pickle.loads(answer)


def difference(actual, expected, allowed):
    """Describes how two arrays differ, or gives None."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if expected.dtype in FLOATS:
        is_wrong = ~(abs(actual.astype(float) - expected.astype(float)) <= allowed)
    else:
        is_wrong = actual != expected
    if not is_wrong.any():
        return None
    at = tuple(map(int, np.argwhere(is_wrong)[0]))
    return (
        f"{actual[at]}, not {expected[at]} +- {allowed[at]:.2g}, at {at} ({is_wrong.sum()} of {actual.shape})"
    )


def compare_trial(case, trial, compiled, interpreter):
    feeds = case.feeds(trial)
    outputs = zip(case.outputs, compiled.run(feeds).values(), interpreter.run(feeds), strict=True)
    for value, actual, interpreted in outputs:
        expected, allowed = value.arrays[trial], tolerance(value, trial)
        for kind, text in [
            ("the reference differs from ONNX Runtime", difference(interpreted, expected, allowed)),
            ("compiled code differs from the reference", difference(actual, interpreted, allowed)),
            ("compiled code differs from ONNX Runtime", difference(actual, expected, allowed)),
        ]:
            if text:
                return Fault(kind, f"{value.name} in trial {trial} is {text}")
    return None


def with_nan(array):
    array = array.copy()
    if array.dtype in FLOATS and array.size > 4:
        array.flat[array.size // 3] = np.nan
    return array


def compare_nans(case, trial, compiled, interpreter):
    """A NaN must reach the same results in compiled code as in the reference. ONNX Runtime drops some."""
    feeds = {name: with_nan(array) for name, array in case.feeds(trial).items()}
    try:
        outputs = list(zip(case.outputs, compiled.run(feeds).values(), interpreter.run(feeds), strict=True))
    except supple.InputError:
        return None  # It has changed an index or a size.
    for value, *pair in outputs:
        actual, expected = (np.isnan(array) if array.dtype in FLOATS else array for array in pair)
        if text := difference(np.asarray(actual), np.asarray(expected), np.zeros(expected.shape)):
            return Fault("a NaN goes astray", f"{value.name} in trial {trial} is {text}")
    return None


def compare(case):
    model = case.model().SerializeToString()
    # Winograd's method may spread a NaN over its tile.
    has_tiles = operators_in(case.nodes()) & {"Conv", "ConvTranspose"}
    checks = [(compare_trial, trial) for trial in case.trials] + [(compare_nans, case.trials[0])] * (
        not has_tiles
    )
    try:
        engines = supple.compile(model, target=case.target, threads=1), Interpreter(model)
        return next(filter(None, (check(case, trial, *engines) for check, trial in checks)), None)
    except (supple.Error, RuntimeError) as error:
        return Fault(type(error).__name__, str(error))


def find_fault(case):
    try:
        return isolated(compare, case)
    except ChildDiedError as error:
        return Fault(str(error), "the process ended")
