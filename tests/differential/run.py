"""Tries random graphs: python -m tests.differential.run --count 5000"""

import argparse
import contextlib
import sys
from pathlib import Path

import supple

from tests.differential.case import generate
from tests.differential.check import ChildDiedError, compare, find_fault, isolated
from tests.differential.oracle import operators_in
from tests.differential.shrink import shrink
from tests.onnx.support import build

# Apart by this much, seeds are never both in one run.
SPARE_SEED = 2**32
# A process for each graph would take longer than the graph.
BATCH = 20


def case_of(seed):
    """ONNX Runtime crashes on a few graphs. Another then takes the seed's place."""
    try:
        return isolated(generate, seed)
    except ChildDiedError:
        return case_of(seed + SPARE_SEED)


def report(seed, case, folder):
    """Nothing if all is well. Otherwise saves the smallest form of the case, and describes it."""
    if (fault := find_fault(case)) is None:
        return None
    case, fault = shrink(case, fault)
    case.save(folder / str(seed))
    operators = ", ".join(node.op_type for node in case.nodes())
    return (
        f"{folder / str(seed)} ({operators}; opset {case.opset}, {case.target}): {fault.kind}: {fault.detail}"
    )


def sift(seeds):
    """The seeds that need a closer look, and the operators in all their graphs."""
    cases = {seed: generate(seed) for seed in seeds}
    operators = operators_in([node for case in cases.values() for node in case.nodes()])
    return [seed for seed, case in cases.items() if compare(case)], operators


def run(seeds, folder):
    """Prints each failure. Returns their number, and the operators that were tried."""
    # Children then find the compiler ready.
    supple.compile(build("float[a] x", "y = Neg(x)"), threads=1)
    failures, operators = 0, set()
    for first in range(0, len(seeds), BATCH):
        suspects = seeds[first : first + BATCH]
        with contextlib.suppress(ChildDiedError):
            suspects, tried = isolated(sift, suspects)
            operators |= tried
        for seed in suspects:
            if text := report(seed, case_of(seed), folder):
                print(text, flush=True)
                failures += 1
    return failures, operators


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument(
        "--failures", type=Path, default=Path("build/differential"), help="where to save them"
    )
    arguments = parser.parse_args()

    failures, operators = run(range(arguments.first, arguments.first + arguments.count), arguments.failures)
    print(f"{arguments.count - failures} of {arguments.count} graphs agree, over {len(operators)} operators")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
