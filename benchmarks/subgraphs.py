"""Memory-bound subgraphs against the best that any peer does with them."""

import statistics
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks import engines
from benchmarks.part import Goal, Report, Settings, checked_calls, reference_runner
from benchmarks.result import Result
from benchmarks.subgraph_models import SUBGRAPHS, Subgraph
from benchmarks.table import conditions, results_table
from benchmarks.timing import take_turns


def _measure(subgraph: Subgraph, settings: Settings, folder: Path) -> Result:
    threads = settings.threads
    dynamic = subgraph.save(folder / "dynamic.onnx", subgraph.nodes, fixed_shapes=False)
    fixed = subgraph.save(folder / "fixed.onnx", subgraph.nodes, fixed_shapes=True)
    runners = {"supple": engines.load_supple(dynamic, threads)}
    if "ort" in settings.engines:
        runners["ort"] = engines.load_onnxruntime(fixed, threads)
    if "ort-fused" in settings.engines and subgraph.fused_nodes:
        fused = subgraph.save(folder / "fused.onnx", subgraph.fused_nodes, fixed_shapes=True)
        runners["ort-fused"] = engines.load_onnxruntime(fused, threads)
    if "openvino" in settings.engines:
        runners["openvino"] = engines.load_openvino(fixed, threads)
    if "inductor" in settings.engines:
        from benchmarks.inductor import load_inductor

        runners["inductor"] = load_inductor(subgraph, threads)

    feeds = subgraph.feeds()
    calls = checked_calls(subgraph.title, runners, feeds, reference_runner(fixed, runners, threads)(feeds))
    return Result(subgraph.title, take_turns(calls, settings.rounds))


def measure_subgraphs(settings: Settings) -> Report:
    wanted = [subgraph for subgraph in SUBGRAPHS if settings.wants_row(subgraph.key)]
    results = []
    for subgraph in wanted:
        with tempfile.TemporaryDirectory() as folder:
            results.append(_measure(subgraph, settings, Path(folder)))
    text = (
        f"{results_table(results)}\n\n{conditions(settings)}\n"
        f"Inductor is that of PyTorch {version('torch')}, checked to emit vector code.\n"
        "The peers compile for these shapes; Supple compiles for every batch and length."
    )
    ratios = [ratio for result in results if (ratio := result.speed_ratio())]
    title = "Subgraphs: geometric mean over the fastest peer"
    return Report(text, [Goal(title, statistics.geometric_mean(ratios), 1.5)] if ratios else [])
