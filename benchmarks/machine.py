"""The machine under test: its name, and its limits as `limits.cpp` measures them."""

import json
import os
import platform
import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.work import Work


@dataclass(frozen=True)
class Limits:
    operations_per_second: float
    bytes_per_second: float

    def floor_seconds(self, work: Work) -> float:
        """The time taken if arithmetic and the reading of weights overlap perfectly and all else is free."""
        return max(work.operations / self.operations_per_second, work.weight_bytes / self.bytes_per_second)


def measure_limits(threads: int) -> Limits:
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    flags = ["-std=c++20", "-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
    source = Path(__file__).with_name("limits.cpp")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "limits"
        subprocess.run([*compiler, *flags, source, "-o", program], check=True)
        return Limits(**json.loads(subprocess.check_output([program, str(threads)])))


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
