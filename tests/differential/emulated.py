"""ONNX's node cases and random graphs, as executables on an emulated CPU.

`make test-emulated` runs them all.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import supple
from programs import emulator, outputs_of
from supple._reference import Interpreter

from tests.differential.check import compare_trial
from tests.differential.run import case_of
from tests.onnx.official_cases import assert_expected, decided, is_numeric, name_of, passing_cases


class Emulated:
    """Runs as a model does."""

    def __init__(self, model, cpu, folder):
        model.save(folder / "it", emit="executable")
        self._model, self._program, self._folder = model, [*emulator(cpu), folder / "it"], folder

    def run(self, feeds):
        outputs = outputs_of(self._program, feeds, self._folder)
        # NumPy's files do not name the types of ml_dtypes.
        return {spec.name: outputs[spec.name].view(spec.dtype) for spec in self._model.outputs}


def official_cases():
    return [case for case in passing_cases() if is_numeric(case)]


def check_official_case(case, target, cpu, folder):
    source, feeds = decided(case)
    model, expected = supple.compile(source, target=[target], cache=False), case.data_sets[0][1]
    outputs = Emulated(model, cpu, folder).run(feeds)
    assert_expected(
        [outputs[value.name] for value in source.graph.output], list(expected), case.rtol, case.atol
    )


def check_random_graph(seed, target, cpu, folder):
    case = case_of(seed)
    source = case.model().SerializeToString()
    engines = Emulated(supple.compile(source, target=[target], cache=False), cpu, folder), Interpreter(source)
    assert [fault for trial in case.trials if (fault := compare_trial(case, trial, *engines))] == []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="aarch64")
    parser.add_argument("--cpu", default="cortex-a53", help="as qemu names it")
    parser.add_argument("--graphs", type=int, default=500)
    arguments = parser.parse_args()
    checks = [(name_of(case), check_official_case, case) for case in official_cases()]
    checks += [(f"seed {seed}", check_random_graph, seed) for seed in range(arguments.graphs)]
    failures = 0
    with tempfile.TemporaryDirectory() as folder, np.errstate(all="ignore"):
        for name, check, subject in checks:
            try:
                check(subject, arguments.target, arguments.cpu, Path(folder))
            except (AssertionError, RuntimeError, supple.Error) as error:
                print(f"{name}: {' '.join(str(error).split())[:300]}", flush=True)
                failures += 1
    print(f"{len(checks) - failures} of {len(checks)} pass on {arguments.cpu}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
