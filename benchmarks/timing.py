"""Times several runtimes in one process so that none gains from drift or suffers from a neighbour."""

import statistics
import time
from collections.abc import Callable, Mapping

Call = Callable[[], object]

_TURN_SECONDS = 0.02
_MOST_CALLS_PER_TURN = 15
_LONGEST_CALL_WITH_WARM_UP = 0.05
# Longer than a scheduler tick, which is when the kernel books the time of other running threads.
_IDLE_WINDOW_SECONDS = 0.012
_LONGEST_WAIT_SECONDS = 1.0


def take_turns(
    calls: Mapping[str, Call], rounds: int, after_round: Call = lambda: None
) -> dict[str, list[float]]:
    """Returns the seconds that each call took in each round."""
    typical = _turn(next(iter(calls.values())), repeats=1, warm_up=False)
    repeats = max(1, min(_MOST_CALLS_PER_TURN, round(_TURN_SECONDS / typical)))
    # Waking threads and refilling caches is lost in a long call, where a warm-up would only double the wait.
    warm_up = typical < _LONGEST_CALL_WITH_WARM_UP

    names = list(calls)
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for round_index in range(rounds):
        # Reversing every other round keeps a runtime from always following the same one.
        for name in reversed(names) if round_index % 2 else names:
            seconds[name].append(_turn(calls[name], repeats, warm_up))
        after_round()
    return seconds


def _turn(call: Call, repeats: int, warm_up: bool) -> float:
    wait_until_idle()
    if warm_up:
        call()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def wait_until_idle() -> None:
    """A runtime's threads spin for a while after a call, and would take the next runtime's cores."""
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while time.monotonic() < deadline:
        used_before = time.process_time()
        time.sleep(_IDLE_WINDOW_SECONDS)
        if time.process_time() - used_before < 0.1 * _IDLE_WINDOW_SECONDS:
            return
    raise RuntimeError("a runtime's threads keep spinning between calls, so turns would not be fair")
