"""How near one step of decoding comes to reading its weights at the speed of memory."""

import statistics

from benchmarks import engines, zoo
from benchmarks.document import markdown_table
from benchmarks.machine import measure_limits
from benchmarks.part import Goal, Report, Settings, checked_calls, load_peers, reference_runner
from benchmarks.table import conditions, milliseconds
from benchmarks.timing import take_turns
from benchmarks.work import WorkCounter

_MODEL = "distilgpt2"
_SIZES = zoo.Sizes(length=1, past=128)


def measure_decoding(settings: Settings) -> Report:
    path, feeds = settings.model_path(_MODEL), zoo.make_feeds(_MODEL, _SIZES)
    weight_bytes = WorkCounter(path).count(feeds).weight_bytes
    title = f"distilgpt2, one token after {_SIZES.past}"
    runners = {"supple": engines.load_supple(path, settings.threads)} | load_peers(_MODEL, path, settings)
    expected = reference_runner(path, runners, settings.threads)(feeds)
    calls = checked_calls(title, runners, feeds, expected)

    # Bandwidth drifts. The higher of the measurements on either side cannot flatter a runtime.
    before = measure_limits(settings.threads)
    seconds = take_turns(calls, settings.rounds)
    bandwidth = max(limits.bandwidth(weight_bytes) for limits in (before, measure_limits(settings.threads)))

    lines = [[title, "ms", "tokens/s", "GB/s of weights", "share of the bandwidth"]]
    shares = {}
    for engine, times in seconds.items():
        median = statistics.median(times)
        shares[engine] = weight_bytes / median / bandwidth
        rates = [f"{1 / median:.0f}", f"{weight_bytes / median / 1e9:.1f}", f"{shares[engine]:.0%}"]
        lines.append([engines.TITLES[engine], milliseconds(median), *rates])
    text = (
        f"{markdown_table(lines)}\n\n{conditions(settings)}\n"
        f"A token reads {weight_bytes / 1e6:.0f} MB of weights. "
        f"The measured bandwidth for that much memory is {bandwidth / 1e9:.1f} GB/s."
    )
    return Report(
        text, [Goal("Decoding distilgpt2: share of the bandwidth", shares["supple"], 0.85, "{:.0%}")]
    )
