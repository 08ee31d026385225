"""8-bit products against ONNX Runtime's dynamic quantisation, in speed and in error."""

import itertools
import logging
import statistics
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from benchmarks import engines, zoo
from benchmarks.document import markdown_table
from benchmarks.fused import fused_model_path
from benchmarks.part import Goal, Report, Settings
from benchmarks.result import paired_ratio
from benchmarks.rows import ROWS
from benchmarks.table import conditions, milliseconds
from benchmarks.timing import take_turns

_KEYS = ("minilm-16", "minilm-64", "minilm-256", "bert-16", "bert-128", "bert-384", "distilgpt2")
INT8_ROWS = tuple(row for row in ROWS if row.key in _KEYS)
_TITLES = {
    "supple": 'Supple, `precision="int8"`',
    "supple-file": "Supple on ORT's file",
    "ort": "ORT int8",
    "ort-fused": "ORT fused int8",
}
_SENTENCES = (
    "The ferry leaves at dawn, weather permitting.",
    "How do I reset a forgotten password?",
    "Quarterly revenue fell by four percent, although margins in the northern region improved.",
    "Boil the lentils for twenty minutes, then add cumin and salt.",
    "A compiler turns source code into instructions that a processor can run.",
    "She could not remember whether the key was under the mat or in the glove box of the old blue van.",
    "Glaciers carve valleys.",
    "The patient reported mild headaches and no fever over the last three days.",
)


def _quantized_path(original: Path) -> Path:
    """ONNX Runtime's dynamic quantisation with its defaults, kept beside the original."""
    path = original.with_suffix(".int8.onnx")
    if path.exists() and path.stat().st_mtime >= original.stat().st_mtime:
        return path

    from onnxruntime.quantization import quantize_dynamic

    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
            staged = Path(scratch) / path.name
            quantize_dynamic(original, staged, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})
            staged.replace(path)
    finally:
        logging.disable(logging.NOTSET)
    return path


def _load(model: str, settings: Settings) -> dict[str, engines.Runner]:
    path = settings.model_path(model)
    quantized = _quantized_path(path)
    runners = {
        "supple": engines.load_supple(path, settings.threads, precision="int8"),
        "supple-file": engines.load_supple(quantized, settings.threads),
        "ort": engines.load_onnxruntime(quantized, settings.threads),
    }
    if fused := fused_model_path(model, path):
        runners["ort-fused"] = engines.load_onnxruntime(_quantized_path(fused), settings.threads)
    return runners


def _embedding_errors(runners: Mapping[str, engines.Runner], exact: engines.Runner) -> dict[str, float]:
    """The mean distance between each runner's unit embeddings and the exact ones."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    tokenizer.no_padding()

    def embed(runner: engines.Runner) -> NDArray[np.float64]:
        means = []
        for sentence in _SENTENCES:
            ids = np.array([tokenizer.encode(sentence).ids])
            feeds = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            means.append(next(iter(runner(feeds).values()))[0].mean(0))
        units: NDArray[np.float64] = means / np.linalg.norm(means, axis=1, keepdims=True)
        return units

    expected = embed(exact)
    return {
        name: float(np.linalg.norm(embed(runner) - expected, axis=1).mean())
        for name, runner in runners.items()
    }


def _instruction_set() -> str:
    flags = Path("/proc/cpuinfo").read_text().split()
    names = {
        "avx512_vnni": "AVX-512 VNNI",
        "avx_vnni": "AVX-VNNI",
        "asimddp": "Arm dot product",
        "avx512bw": "AVX-512 without VNNI",
        "avx2": "AVX2 without VNNI",
    }
    return next((name for flag, name in names.items() if flag in flags), "the baseline")


def measure_int8(settings: Settings) -> Report:
    lines = [["ms", *_TITLES.values(), "speed over the faster ORT"]]
    short: list[float] = []
    long: list[float] = []
    errors: dict[str, float] = {}
    rows = [row for row in INT8_ROWS if settings.wants_row(row.key)]
    for model, own_rows in itertools.groupby(rows, key=lambda row: row.model):
        runners = _load(model, settings)
        if model == "minilm":
            errors = _embedding_errors(
                runners, engines.load_onnxruntime(settings.model_path(model), settings.threads)
            )
        for row in own_rows:
            feeds = zoo.make_feeds(model, row.sizes)
            seconds = take_turns(
                {name: partial(run, feeds) for name, run in runners.items()}, settings.rounds
            )
            peer = min(seconds["ort"], seconds["ort-fused"], key=statistics.median)
            ratio = paired_ratio(peer, seconds["supple"])
            (short if row.sizes.length <= 16 else long).append(ratio)
            lines.append(
                [
                    row.title,
                    *(milliseconds(statistics.median(seconds[name])) for name in _TITLES),
                    f"{ratio:.2f}x",
                ]
            )

    goals = [Goal("int8 over ORT's: the worst at 16 tokens or decoding", min(short), 1.2)] if short else []
    goals += [Goal("int8 over ORT's: the worst on longer inputs", min(long), 0.95)] if long else []
    if errors:
        lines.append(["MiniLM's error", *(f"{errors[name]:.3f}" for name in _TITLES), ""])
        share = errors["supple"] / min(errors["ort"], errors["ort-fused"])
        goals.append(Goal("int8: MiniLM's error over ORT's", share, 1, at_most=True))
    notes = conditions(settings, precision=f"int8 on {_instruction_set()}")
    return Report(f"{markdown_table(lines)}\n\n{notes}", goals)
