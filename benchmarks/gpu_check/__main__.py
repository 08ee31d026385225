"""Checks Supple on this machine's GPU, and times it beside its peers. It needs only PyTorch."""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch

from . import operators, speed
from .networks import NETWORKS

VERDICTS = {True: "clean", False: "FAULTS", None: "not installed, so not run"}
PEERS = ("eager", "inductor", "inductor-graphs", "xla", "tensorrt")


def sanitize(device: str, every: int) -> dict[str, Any]:
    """Whether each tool finds a share of the operator cases clean, or None if it is missing."""
    sanitizer = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    tools = {"oclgrind": ["oclgrind", "--data-races", "--build-options", "-cl-opt-disable"]}
    if device.startswith("cuda"):
        tools = {
            tool: [sanitizer, "--tool", tool, "--error-exitcode", "1"] for tool in ("memcheck", "racecheck")
        }
    verdicts = {}
    for name, tool in tools.items():
        verdicts[name] = None
        if shutil.which(tool[0]):
            command = [
                *tool,
                sys.executable,
                "-m",
                __package__,
                "operators",
                f"--device={device}",
                f"--every={every}",
            ]
            result = subprocess.run(command, capture_output=True, text=True)
            verdicts[name] = result.returncode == 0 and "Kernel:" not in result.stderr
            print("" if verdicts[name] else (result.stdout + result.stderr)[-3000:], end="")
        print(f"{name}: {VERDICTS[verdicts[name]]}", flush=True)
    return verdicts


def parse_arguments() -> argparse.Namespace:
    parts = ["operators", "sanitizer", *NETWORKS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=f"among {', '.join(parts)}; by default all")
    parser.add_argument(
        "--device", default="cuda" if torch.cuda.is_available() else "opencl", help="cuda or opencl[:N]"
    )
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument(
        "--precisions", nargs="*", choices=list(speed.TOLERANCES), default=list(speed.TOLERANCES)
    )
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run every Nth operator case")
    parser.add_argument("--rehearse", action="store_true", help="use tiny shapes, for a machine with no GPU")
    parser.add_argument("--output", type=Path, help="where to keep the results so far, as JSON")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    device = arguments.device
    name = torch.cuda.get_device_name() if device.startswith("cuda") else device
    results: dict[str, Any] = {"device": name, "torch": torch.__version__, "rows": []}

    def keep() -> None:
        if arguments.output:
            arguments.output.write_text(json.dumps(results, indent=1))

    if "operators" in arguments.parts:
        results["operators"] = operators.check(device, arguments.every)
    if "sanitizer" in arguments.parts:
        results["sanitizers"] = sanitize(device, 7 * arguments.every)
    keep()
    for network in filter(NETWORKS.__contains__, arguments.parts):
        for precision in filter(arguments.precisions.__contains__, NETWORKS[network].precisions):
            if not (speed.FOLDER / f"{network}.{precision}.xz").exists():
                print(f"{network}, {precision}: not in this bundle, so not run")
                continue
            for row in speed.measure(network, precision, device, arguments.peers, arguments.rehearse):
                print(speed.text_of(row), flush=True)
                results["rows"].append(row)
                keep()
    is_wrong = results.get("operators", {}).get("faults") or not all(row["agrees"] for row in results["rows"])
    return 1 if is_wrong or False in results.get("sanitizers", {}).values() else 0


if __name__ == "__main__":
    sys.exit(main())
