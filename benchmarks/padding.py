"""A padded batch, with Supple told which input is the mask."""

from functools import partial

import numpy as np

from benchmarks import engines, zoo
from benchmarks.part import (
    Goal,
    Report,
    Settings,
    checked_calls,
    load_peers,
    reference_runner,
    require_agreement,
)
from benchmarks.result import Result
from benchmarks.table import conditions, results_table
from benchmarks.timing import take_turns

_MODEL = "minilm"
_SIZES = zoo.Sizes(batch=16, length=64, padded=True)
_MASK = "attention_mask"


def measure_padding(settings: Settings) -> Report:
    path, feeds = settings.model_path(_MODEL), zoo.make_feeds(_MODEL, _SIZES)
    real = feeds[_MASK].astype(bool)
    title = f"MiniLM-L6, {_SIZES.batch} x {_SIZES.length}, {real.mean():.0%} real tokens"
    runners = {"supple-unmasked": engines.load_supple(path, settings.threads)}
    runners |= load_peers(_MODEL, path, settings)
    expected = reference_runner(path, runners, settings.threads)(feeds)
    calls = checked_calls(title, runners, feeds, expected)

    skipping = partial(engines.load_supple(path, settings.threads, padding_mask=_MASK), feeds)
    zeroed = {name: np.where(real[..., None], array, np.float32(0)) for name, array in expected.items()}
    require_agreement(title, "supple with padding_mask", skipping(), zeroed)

    result = Result(title, take_turns({"supple": skipping} | calls, settings.rounds))
    text = (
        f"{results_table([result])}\n\n{conditions(settings)}\n"
        "Real positions agree with ONNX Runtime's, and padded ones are zeros."
    )
    ratio = result.speed_ratio()
    return Report(text, [Goal("Padded batch under `padding_mask`", ratio, 1.8)] if ratio else [])
