"""The supple command, for tests."""

import json
import subprocess
from pathlib import Path

import onnx
import pytest
from toy_models import encoder

PROGRAM = Path(__file__).parents[2] / "python/supple/bin/supple"


class Command:
    """The supple command, in a folder of its own that holds encoder.onnx."""

    def __init__(self, folder):
        self.folder = folder
        self.save(encoder(), "encoder.onnx")

    def save(self, model, name="model.onnx"):
        onnx.save(model, self.folder / name)
        return name

    def _run(self, arguments):
        return subprocess.run(
            [PROGRAM, *arguments], cwd=self.folder, capture_output=True, text=True, timeout=120
        )

    def text(self, *arguments):
        result = self._run(arguments)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    def json(self, *arguments):
        return json.loads(self.text(*arguments, "--json"), parse_constant=pytest.fail)

    def error(self, *arguments):
        result = self._run(arguments)
        assert (result.returncode, result.stdout) == (2, ""), result.stderr
        return result.stderr
