"""Runs one call in ONNX Runtime, for `verify`, which leaves its files in the folder that is the argument."""

import importlib.util
import sys
from pathlib import Path

import numpy as np


def run(folder: Path) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    names = list(dict.fromkeys(output.name for output in session.get_outputs()))
    with np.load(folder / "inputs.npz") as inputs:
        np.savez(folder / "outputs.npz", *session.run(names, dict(inputs)))


def main() -> int:
    if importlib.util.find_spec("onnxruntime") is None:
        return 2
    folder = Path(sys.argv[1])
    try:
        run(folder)
    except Exception as error:  # Its errors have no common base.
        (folder / "error").write_text(str(error), errors="backslashreplace")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
