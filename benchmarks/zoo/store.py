"""The folder of exported models, filled on demand."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download

from benchmarks.zoo.catalogue import MODELS, Exporter

_REPOSITORY_ROOT = Path(__file__).resolve().parents[2]


def models_folder() -> Path:
    return Path(os.environ.get("SUPPLE_MODELS_DIR") or "~/.cache/supple-models").expanduser().resolve()


def model_path(name: str, exporter: Exporter = "torchscript") -> Path:
    """Returns the model's ONNX file, exporting or downloading it first if it is not there yet."""
    entry = MODELS[name]
    if exporter not in entry.exporters:
        raise ValueError(f'"{name}" comes from {" or ".join(entry.exporters)}, not from {exporter}')
    path = models_folder() / f"{name}.{exporter}.onnx"
    if path.exists():
        return path

    print(f"Preparing {path}", file=sys.stderr)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
        staged = Path(scratch) / path.name
        if exporter == "published" and entry.published_file:
            shutil.copyfile(hf_hub_download(*entry.published_file), staged)
        else:
            _export_in_child(name, exporter, staged)
        # The graph moves last, so that whoever sees it also finds its external weights.
        for file in sorted(Path(scratch).iterdir(), key=lambda file: file == staged):
            file.replace(path.parent / file.name)
    return path


def _export_in_child(name: str, exporter: Exporter, path: Path) -> None:
    """Keeps PyTorch's threads, memory and warnings out of the process that measures."""
    command = [sys.executable, "-m", "benchmarks.zoo.export", name, exporter, str(path)]
    child = subprocess.run(command, cwd=_REPOSITORY_ROOT, capture_output=True, text=True, check=False)
    if child.returncode != 0:
        raise RuntimeError(
            f"could not export {path.name}; are the packages of benchmarks/requirements.txt installed?\n"
            + child.stderr
        )
