"""The processes in which GPU code runs without a GPU, and what a compiled model's launches are."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from command import PROGRAM

ROOT = Path(__file__).parents[2]
MOCK = ROOT / "build/tests/mock-cuda"
OCLGRIND = ["oclgrind", "--check-api", "--local-mem-size", "32768", "--global-mem-size", str(1 << 30)]
RACES = ["--data-races", "--uniform-writes"]


def python_environment():
    paths = os.pathsep.join(str(ROOT / folder) for folder in ("python", ".", "tests/support"))
    return os.environ | {"PYTHONPATH": paths}


def run_python(*arguments, wrapper=(), **variables):
    result = subprocess.run(
        [*wrapper, sys.executable, *map(str, arguments)],
        env=python_environment() | variables,
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, f"{result.returncode}: {result.stdout[-5000:]}{result.stderr[-5000:]}"
    return result


def run_on_mock(*arguments):
    assert (MOCK / "lib/libcuda.so.1").exists(), "`make test` builds the mock of CUDA"
    return run_python(*arguments, LD_LIBRARY_PATH=str(MOCK / "lib"), CUDA_HOME=str(MOCK))


def run_on_oclgrind(*arguments, finds_races=True, **variables):
    """Oclgrind reports a race or a bad access, and goes on."""
    result = run_python(*arguments, wrapper=OCLGRIND + RACES * finds_races, **variables)
    assert re.sub(r"\d+ warnings? generated.\n", "", result.stderr) == "", result.stderr[:5000]
    return result


def report(*arguments):
    result = subprocess.run([PROGRAM, *map(str, arguments), "--json"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def spills(path, target, *flags):
    """Compiles a model with NVRTC. For each kernel, the bytes that it stores on its stack."""
    text = report("explain", path, "--target", target, "--stage", "assembly", *flags)["text"]
    found = re.findall(r"properties for (supple_kernel_\d+)_\s.*?(\d+) bytes spill stores", text, re.DOTALL)
    assert len(found) == text.count(".entry supple_kernel_") > 0
    return {name: int(count) for name, count in found}


def launches(path, *flags):
    """How many launches each step of a call takes on OpenCL."""
    return [
        step["launches"]
        for step in report("profile", path, "--device", "opencl", "--runs", 1, *flags)["steps"]
    ]
