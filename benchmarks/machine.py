"""The machine under test: its name, and its limits as `supple profile` measures them."""

import json
import platform
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from benchmarks.work import Work


@dataclass(frozen=True)
class Limits:
    operations_per_second: float
    working_sets: list[int]
    """In bytes, from what the cores' own caches hold to what only memory does."""
    bytes_per_second: list[float]
    """For each working set."""

    def bandwidth(self, working_set: int) -> float:
        return float(np.interp(working_set, self.working_sets, self.bytes_per_second))

    def floor_seconds(self, work: Work) -> float:
        """The time taken if arithmetic and the reading of weights overlap perfectly and all else is free."""
        reading = work.weight_bytes / self.bandwidth(work.weight_bytes)
        return max(work.operations / self.operations_per_second, reading)


def measure_limits(threads: int, measurements: int = 3) -> Limits:
    """Takes the best of a few rooflines, each from the profile of a trivial model."""
    text = '<ir_version: 9, opset_import: ["" : 20]> negate (float[1] x) => (float[1] y) { y = Neg(x) }'
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "negate.onnx"
        onnx.save(onnx.parser.parse_model(text), path)
        command = [sys.executable, "-m", "supple", "profile", str(path), "--runs=1", "--json"]
        reports = [subprocess.check_output([*command, f"--threads={threads}"]) for _ in range(measurements)]
    rooflines = [json.loads(report)["roofline"] for report in reports]
    points = list(zip(*(roofline["bandwidths"] for roofline in rooflines), strict=True))
    return Limits(
        1e9 * max(roofline["gflops"] for roofline in rooflines),
        [repeats[0]["working_set_bytes"] for repeats in points],
        [1e9 * max(repeat["gigabytes_per_second"] for repeat in repeats) for repeats in points],
    )


def processor_name() -> str:
    """With the family and widest vectors where Linux tells, since virtual machines give vague names."""
    source = Path("/proc/cpuinfo")
    text = source.read_text() if source.exists() else ""
    fields = dict(re.findall(r"^(\w[\w ]*?)\s*: (.*)$", text, re.MULTILINE))
    if "model name" not in fields or "cpu family" not in fields:
        return platform.machine()
    flags = fields["flags"].split()
    vectors = "AVX-512" if "avx512f" in flags else "AVX2" if "avx2" in flags else "no AVX2"
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']}, {vectors})"
