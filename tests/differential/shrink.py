"""Makes a failing case small. Every value is known, so any can become an input or an output."""

from dataclasses import replace

from tests.differential.check import find_fault


def smaller_cases(case):
    """The boldest cuts come first."""
    for step in case.steps:
        for value in step.outputs:
            if [value] != case.outputs:
                yield replace(case, outputs=[value])
    for value in case.outputs if len(case.outputs) > 2 else []:
        yield replace(case, outputs=[other for other in case.outputs if other is not value])
    for step in reversed(case.steps):
        if not set(step.outputs) & set(case.outputs):
            yield replace(case, steps=[other for other in case.steps if other is not step])
    for trial in case.trials if len(case.trials) > 1 else []:
        yield replace(case, trials=(trial,))


def shrink(case, fault, find=find_fault):
    """A case with the same kind of fault from which nothing more can be cut, and that fault."""
    for candidate in map(type(case).pruned, smaller_cases(case)):
        if weight(candidate) < weight(case) and (found := find(candidate)) and found.kind == fault.kind:
            return shrink(candidate, found, find)
    return case, fault


def weight(case):
    return len(case.steps), len(case.outputs), len(case.trials)
