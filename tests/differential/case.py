"""A random graph with its inputs and expected results."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tests.differential.draft import Draft
from tests.differential.oracle import declare, make_model
from tests.differential.recipes import apply_one, control, selection  # noqa: F401 (they register recipes)
from tests.differential.values import INT64, TRIALS, is_fixed

FEWEST_NODES, MOST_NODES = 2, 30
TARGETS = ["host"] * 4 + ["x86-64", "x86-64-v3"] * (" avx2 " in Path("/proc/cpuinfo").read_text())


@dataclass(frozen=True)
class Case:
    opset: int
    steps: list
    outputs: list
    target: str = "host"
    # Whether an input with a symbolic size states none of its sizes, so that few are known to be equal.
    is_vague: bool = False
    trials: tuple = tuple(range(TRIALS))

    def pruned(self):
        """Without the steps that no output needs."""
        needed, steps = set(self.outputs), []
        for step in reversed(self.steps):
            if needed.intersection(step.outputs):
                needed.update(step.inputs)
                steps.insert(0, step)
        return replace(self, steps=steps)

    def nodes(self):
        return [node for step in self.steps for node in step.nodes]

    def sources(self):
        """The values that no step computes: inputs and initializers."""
        computed = {value for step in self.steps for value in step.outputs}
        return list(dict.fromkeys(x for step in self.steps for x in step.inputs if x not in computed))

    def model(self):
        names = {}

        def spell(value):
            # The shape of indices may decide a rank.
            if self.is_vague and value.dtype != INT64 and not all(map(is_fixed, value.shape)):
                return [None] * value.rank
            return [
                size if is_fixed(size) else names.setdefault(size, f"n{len(names)}") for size in value.shape
            ]

        sources = self.sources()
        inputs = [declare(x.name, x.dtype, spell(x)) for x in sources if not x.is_constant]
        constants = [numpy_helper.from_array(x.arrays[0], x.name) for x in sources if x.is_constant]
        return make_model(self.nodes(), inputs, [x.name for x in self.outputs], self.opset, constants)

    def feeds(self, trial):
        return {x.name: x.arrays[trial] for x in self.sources() if not x.is_constant}

    def save(self, folder):
        """Writes the model, as text too, and the inputs and expected outputs of each trial."""
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(self.model(), folder / "model.onnx")
        (folder / "model.txt").write_text(onnx.printer.to_text(self.model()))
        for trial in self.trials:
            np.savez(folder / f"inputs-{trial}.npz", **self.feeds(trial))
            np.savez(folder / f"expected-{trial}.npz", **{x.name: x.arrays[trial] for x in self.outputs})


def generate(seed):
    draft = Draft(seed)
    # Small graphs are the more common: they find as much, and compile sooner.
    wanted = min(draft.between(FEWEST_NODES, MOST_NODES) for _ in range(2))
    while sum(len(step.nodes) for step in draft.steps) < wanted:
        apply_one(draft, most_nodes=MOST_NODES)
    read = {value for step in draft.steps for value in step.inputs}
    # Most values that are read stay out of the outputs, so that they can fuse.
    outputs = [x for step in draft.steps for x in step.outputs if x not in read or draft.chance(0.05)]
    return Case(draft.opset, draft.steps, outputs, draft.choice(TARGETS), draft.chance(0.2))
