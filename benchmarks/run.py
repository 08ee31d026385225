"""Times Supple, ONNX Runtime and OpenVINO in turns, after checking that their outputs agree.

With no options, it also rewrites the table and the chart of docs/performance.md.
"""

import argparse
import itertools
import sys
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from benchmarks import engines, zoo
from benchmarks.agreement import disagreements
from benchmarks.document import PERFORMANCE_PAGE, replace_section
from benchmarks.fused import fused_model_path
from benchmarks.machine import Limits, measure_limits
from benchmarks.result import Result
from benchmarks.rows import ROWS, Row
from benchmarks.table import conditions, results_table
from benchmarks.timing import take_turns
from benchmarks.work import WorkCounter

_PUBLISHABLE_ROUNDS = 15


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.run", description=__doc__)
    keys = ", ".join(row.key for row in ROWS)
    parser.add_argument("--rows", nargs="+", default=["*"], metavar="ROW", help=f"names or globs: {keys}")
    parser.add_argument("--engines", nargs="+", choices=list(engines.TITLES), default=list(engines.TITLES))
    parser.add_argument("--rounds", type=int, default=_PUBLISHABLE_ROUNDS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--exporter",
        choices=["torchscript", "dynamo"],
        help="default: the publisher's own ONNX file where there is one, else torchscript",
    )
    parser.add_argument("--no-floor", action="store_true", help="do not measure the machine's limits")
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    for pattern in arguments.rows:
        if not any(fnmatch(row.key, pattern) for row in ROWS):
            parser.error(f'no row matches "{pattern}"; the rows are {keys}')
    arguments.rows = [row for row in ROWS if any(fnmatch(row.key, pattern) for pattern in arguments.rows)]
    return arguments


def _is_full_run(arguments: argparse.Namespace) -> bool:
    return (
        len(arguments.rows) == len(ROWS)
        and set(arguments.engines) == set(engines.TITLES)
        and arguments.rounds >= _PUBLISHABLE_ROUNDS
        and not (arguments.exporter or arguments.no_floor)
    )


def _load_dynamic_engines(model: str, path: Path, arguments: argparse.Namespace) -> dict[str, engines.Runner]:
    runners = {}
    if "supple" in arguments.engines:
        runners["supple"] = engines.load_supple(path, arguments.threads)
    if "ort" in arguments.engines:
        runners["ort"] = engines.load_onnxruntime(path, arguments.threads)
    if "ort-fused" in arguments.engines and (fused := fused_model_path(model, path)):
        runners["ort-fused"] = engines.load_onnxruntime(fused, arguments.threads)
    if "openvino" in arguments.engines:
        runners["openvino"] = engines.load_openvino(path, arguments.threads)
    return runners


def _measure_model(
    model: str, rows: Sequence[Row], arguments: argparse.Namespace, limits: Limits | None
) -> Iterator[Result]:
    """Loads each engine once for all of the model's rows, as a server would."""
    default_exporter: zoo.Exporter = "published" if zoo.MODELS[model].published_file else "torchscript"
    path = zoo.model_path(model, arguments.exporter or default_exporter)
    runners = _load_dynamic_engines(model, path, arguments)
    reference = runners.get("ort") or engines.load_onnxruntime(path, arguments.threads)
    counter = WorkCounter(path) if limits else None

    for row in rows:
        print(f"Measuring {row.title}", file=sys.stderr)
        feeds = zoo.make_feeds(model, row.sizes)
        floor = limits.floor_seconds(counter.count(feeds)) if limits and counter else None
        if "supple-fixed" in arguments.engines:
            runners["supple-fixed"] = engines.load_supple_fixed(path, arguments.threads, feeds)
        expected = reference(feeds)
        for engine, runner in runners.items():
            if problems := disagreements(runner(feeds), expected):
                sys.exit(f"{row.title}: {engine} disagrees with ONNX Runtime: {'; '.join(problems)}")
        calls = {engine: partial(runner, feeds) for engine, runner in runners.items()}
        yield Result(row, take_turns(calls, arguments.rounds) if calls else {}, floor)


def _publish(results: Sequence[Result], report: str) -> None:
    # Matplotlib takes a second to import, which a quick run of one row should not pay.
    from benchmarks.chart import draw_chart

    chart = PERFORMANCE_PAGE.with_suffix(".svg")
    replace_section("speed", f"![Speed relative to the fastest peer]({chart.name})\n\n{report}")
    draw_chart(results, chart)
    print(f"Wrote {PERFORMANCE_PAGE} and {chart.name}", file=sys.stderr)


def main() -> None:
    arguments = _parse_arguments()
    limits = None if arguments.no_floor else measure_limits(arguments.threads)
    results: list[Result] = []
    for model, rows in itertools.groupby(arguments.rows, key=lambda row: row.model):
        results += _measure_model(model, list(rows), arguments, limits)
    report = f"{results_table(results)}\n\n{conditions(arguments.threads, arguments.rounds, limits)}"
    print(report)
    if _is_full_run(arguments):
        _publish(results, report)


if __name__ == "__main__":
    main()
