"""What fusion gains on BERT-base, and how long that model takes to compile."""

import statistics

from benchmarks import engines, probes, zoo
from benchmarks.document import markdown_table
from benchmarks.part import Goal, Report, Settings, checked_calls
from benchmarks.result import paired_ratio
from benchmarks.table import conditions, milliseconds
from benchmarks.timing import take_turns

_MODEL = "bert-base"
_LENGTHS = (16, 128, 384)
_COMPILATIONS = 3


def measure_fusion(settings: Settings) -> Report:
    path = settings.model_path(_MODEL)
    compilations = min(_COMPILATIONS, settings.rounds)
    compile_seconds = statistics.median(
        probes.load_seconds("supple", path, settings.threads) for _ in range(compilations)
    )
    runners = {
        "fused": engines.load_supple(path, settings.threads),
        "unfused": engines.load_supple(path, settings.threads, fuse=False),
    }
    reference = engines.load_onnxruntime(path, settings.threads)

    lines = [["ms", "fused", "`fuse=False`", "gain in speed"]]
    ratios = []
    for length in _LENGTHS:
        title, feeds = f"BERT-base, {length} tokens", zoo.make_feeds(_MODEL, zoo.Sizes(length=length))
        seconds = take_turns(checked_calls(title, runners, feeds, reference(feeds)), settings.rounds)
        ratios.append(paired_ratio(seconds["unfused"], seconds["fused"]))
        medians = [milliseconds(statistics.median(times)) for times in seconds.values()]
        lines.append([title, *medians, f"{ratios[-1] - 1:.0%}"])
    gain = statistics.geometric_mean(ratios) - 1
    lines.append(["geometric mean", "", "", f"{gain:.0%}"])

    text = (
        f"{markdown_table(lines)}\n\n{conditions(settings, peers=False)}\n"
        f"BERT-base compiles in {compile_seconds:.1f} s with no cache: the median of {compilations}."
    )
    goals = [
        Goal("Fusion's gain on BERT-base", gain, 0.15, "{:.0%}"),
        Goal("Compiling BERT-base", compile_seconds, 5, "{:.1f} s", at_most=True),
    ]
    return Report(text, goals)
