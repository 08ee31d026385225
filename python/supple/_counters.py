"""The counters that the adapters of frameworks keep."""

import threading
from collections import Counter
from collections.abc import Iterable

_fallbacks: Counter[str] = Counter()
_lock = threading.Lock()


def count_fallbacks(operators: Iterable[str]) -> None:
    with _lock:
        _fallbacks.update(operators)


def fallback_counts() -> dict[str, int]:
    with _lock:
        return dict(_fallbacks)
