"""What Supple's counters gain in a block."""

from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import supple


@contextmanager
def counting():
    gains, before = SimpleNamespace(), supple.stats()
    yield gains
    after = supple.stats()
    gains.compilations = after["compilations"] - before["compilations"]
    gains.compiled_ops = after["compiled_ops"] - before["compiled_ops"]
    gains.fallbacks = dict(Counter(after["fallback_ops"]) - Counter(before["fallback_ops"]))
