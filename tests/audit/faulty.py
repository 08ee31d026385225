"""An engine that fails in each way, by the operator. A worker process imports it."""

import os
import signal
import time
from pathlib import Path

from supple.audit._engines import Supple


class Faulty(Supple):
    def survey(self):
        return "1", ["cpu"]

    def load(self, case):
        with Path(os.environ["FAULTY_LOG"]).open("a") as log:
            print(case.entry, file=log)
        if case.entry == "Abs" or (case.entry == "Ceil" and case.dtype == "float16"):
            raise NotImplementedError("<b>not here</b>\x1b[2J")
        return super().load(case)

    def bind(self, loaded, case):
        if case.entry == "Floor" and (case.dtype, case.shape) == ("float32", "one"):
            os.kill(os.getpid(), signal.SIGSEGV)
        if case.entry == "Sign":
            time.sleep(600)
        call = super().bind(loaded, case)
        if case.entry == "Neg":
            return lambda: (time.sleep(0.1), call())[1]
        if case.entry == "Sqrt" and case.shape == "realistic":
            return lambda: {name: value * 1.001 for name, value in call().items()}
        return call
