"""How near one step of decoding comes to reading its weights at the speed of memory."""

import statistics
from pathlib import Path

from benchmarks import engines, zoo
from benchmarks.agreement import Outputs
from benchmarks.document import markdown_table
from benchmarks.machine import measure_limits
from benchmarks.part import (
    Goal,
    Report,
    Settings,
    checked_calls,
    load_peers,
    reference_runner,
    require_agreement,
)
from benchmarks.result import paired_ratio
from benchmarks.table import conditions, milliseconds
from benchmarks.timing import Call, take_turns, wait_until_idle
from benchmarks.work import WorkCounter

_MODEL = "distilgpt2"
_SIZES = zoo.Sizes(length=1, past=128)


def _step_with_state(path: Path, threads: int, feeds: zoo.Feeds, title: str, expected: Outputs) -> Call:
    """Decodes the same token after the same cache on each call."""
    import supple

    model = supple.compile(path, threads=threads, state="auto")
    cache = {spec.name: feeds[spec.name] for spec in model.state_inputs}
    state = model.new_state(cache, capacity=2 * _SIZES.past)
    token = {spec.name: feeds[spec.name] for spec in model.inputs}

    def step() -> Outputs:
        outputs = model.run(token, state=state)
        state.truncate(_SIZES.past)
        return outputs

    # The second call shows that the first left the cache as it was.
    for _ in range(2):
        require_agreement(title, "supple with a State", step(), {"logits": expected["logits"]})
    return step


def measure_decoding(settings: Settings) -> Report:
    path, feeds = settings.model_path(_MODEL), zoo.make_feeds(_MODEL, _SIZES)
    weight_bytes = WorkCounter(path).count(feeds).weight_bytes
    title = f"distilgpt2, one token after {_SIZES.past}"
    runners = {"supple-stateless": engines.load_supple(path, settings.threads)} | load_peers(
        _MODEL, path, settings
    )
    expected = reference_runner(path, runners, settings.threads)(feeds)
    calls = checked_calls(title, runners, feeds, expected)
    calls = {"supple": _step_with_state(path, settings.threads, feeds, title, expected)} | calls

    # Bandwidth drifts as much as the runtimes do, so it takes a turn in each round.
    floors: list[float] = []

    def measure_floor() -> None:
        wait_until_idle()
        floors.append(weight_bytes / measure_limits(settings.threads, 1).bandwidth(weight_bytes))

    seconds = take_turns(calls, settings.rounds, after_round=measure_floor)
    bandwidth = weight_bytes / statistics.median(floors)

    lines = [[title, "ms", "tokens/s", "GB/s of weights", "share of the bandwidth"]]
    shares = {}
    for engine, times in seconds.items():
        median = statistics.median(times)
        shares[engine] = paired_ratio(floors, times)
        rates = [f"{1 / median:.0f}", f"{weight_bytes / median / 1e9:.1f}", f"{shares[engine]:.0%}"]
        lines.append([engines.TITLES[engine], milliseconds(median), *rates])
    text = (
        f"{markdown_table(lines)}\n\n{conditions(settings)}\n"
        f"A token reads {weight_bytes / 1e6:.0f} MB of weights. "
        f"The median bandwidth for that much memory, measured in each round, is {bandwidth / 1e9:.1f} GB/s."
    )
    return Report(
        text, [Goal("Decoding distilgpt2: share of the bandwidth", shares["supple"], 0.85, "{:.0%}")]
    )
