"""A model as ONNX Runtime's transformer optimiser rewrites it: the best that its users can get."""

import logging
import tempfile
from pathlib import Path

import onnxruntime

from benchmarks.fused_attention import fuse_attention

# The optimiser's name for each architecture, its attention heads and its width.
_ARCHITECTURES = {
    "minilm": ("bert", 12, 384),
    "bert-base": ("bert", 12, 768),
    "distilbert": ("bert", 12, 768),
    "roberta": ("bert", 12, 768),
    "t5-small-encoder": ("t5", 8, 512),
    "llama-small": ("gpt2", 8, 256),
    "vit-base": ("vit", 12, 768),
    "distilgpt2": ("gpt2", 12, 768),
}


def fused_model_path(name: str, original: Path) -> Path | None:
    """Keeps the rewritten file near the original. Returns None for a model that is not a transformer."""
    if name not in _ARCHITECTURES:
        return None
    path = original.parent / f"onnxruntime-{onnxruntime.__version__}" / original.name
    if path.exists() and path.stat().st_mtime >= original.stat().st_mtime:
        return path

    from onnxruntime.transformers import optimizer

    architecture, heads, width = _ARCHITECTURES[name]
    # It logs a warning for every pattern that it tries and does not find.
    logging.disable(logging.WARNING)
    try:
        model = optimizer.optimize_model(str(original), architecture, heads, width)
    finally:
        logging.disable(logging.NOTSET)
    if architecture in ("bert", "vit"):
        fuse_attention(model.model.graph, heads)
        model.prune_graph()
    path.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
        staged = Path(scratch) / path.name
        model.save_model_to_file(str(staged))
        staged.replace(path)
    return path
