"""Holds a device to what the CPU passes: ONNX's node cases, random graphs, and the cases of each schedule.

`make test-gpu` runs them all on OpenCL.
"""

import argparse
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import supple

from tests.differential.check import compare
from tests.differential.run import case_of
from tests.gpu.schedules import CASES
from tests.onnx import official_cases


def check_random_graph(seed, device):
    target = next(each["target"] for each in supple.devices() if each["device"].startswith(device))
    assert (fault := compare(replace(case_of(seed), target=target))) is None, fault


def checks_for(arguments):
    """Each check's name, and a function that raises if it fails."""
    device = arguments.device
    checks = {
        name: partial(case.check, not arguments.small, device=device)
        for name, case in CASES.items()
        if arguments.schedules
    }
    for case in official_cases.passing_cases()[:: arguments.nodes] if arguments.nodes else []:
        checks[official_cases.name_of(case)] = partial(official_cases.check, case, device=device)
    for seed in range(arguments.first, arguments.first + arguments.graphs):
        checks[f"seed {seed}"] = partial(check_random_graph, seed, device)
    chosen = [pair for pair in checks.items() if not arguments.only or pair[0] in arguments.only]
    part, parts = map(int, arguments.part.split("/"))
    return chosen[part - 1 :: parts]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="opencl")
    parser.add_argument("--schedules", action="store_true", help="run the cases of each schedule")
    parser.add_argument("--small", action="store_true", help="leave out their large sizes")
    parser.add_argument("--nodes", type=int, default=0, metavar="N", help="run every Nth node case")
    parser.add_argument("--graphs", type=int, default=0, metavar="N", help="run N random graphs")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first")
    parser.add_argument("--only", nargs="*", metavar="NAME", help="run only these")
    parser.add_argument("--part", default="1/1", help="such as 2/4, to share the work among processes")
    arguments = parser.parse_args()
    checks, failures = checks_for(arguments), 0
    for name, check in checks:
        try:
            with np.errstate(all="ignore"):
                check()
        except (AssertionError, RuntimeError, supple.Error) as error:
            print(f"{name}: {' '.join(str(error).split())[:400]}", flush=True)
            failures += 1
    print(f"{len(checks) - failures} of {len(checks)} pass on {arguments.device}")
    return 1 if failures or not checks else 0


if __name__ == "__main__":
    sys.exit(main())
