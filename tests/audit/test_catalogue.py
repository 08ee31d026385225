"""Supple passes every case of the audit's catalogue, and something else confirms what each should give."""

import pytest
from supple.audit._cases import REALISTIC
from supple.audit._catalogue import ENTRIES, FAMILIES
from supple.audit._engines import OnnxRuntime, PyTorch, Supple
from supple.audit._judge import Judge


def failures(engine, cases, *, is_lenient):
    loaded = {}
    for case in cases:
        if case.model not in loaded:
            loaded[case.model] = engine.load(case)
        results = engine.arrays(engine.bind(loaded[case.model], case)())
        if failure := Judge(case).failure_of(results, is_lenient=is_lenient):
            yield failure


def test_it_has_200_operators_each_with_edge_shapes_and_a_realistic_size():
    assert len(ENTRIES) == sum(map(len, FAMILIES.values()))
    assert len({entry.operator for entry in ENTRIES.values()}) >= 200
    assert all(REALISTIC in entry.sizes and len(entry.sizes) > 1 for entry in ENTRIES.values())


@pytest.mark.parametrize("name", ENTRIES)
def test_supple_passes_within_its_own_tolerance(name):
    assert list(failures(Supple("cpu", 1), ENTRIES[name].cases(realistic=False), is_lenient=False)) == []


@pytest.mark.parametrize("name", list(ENTRIES)[::25])
def test_a_sample_passes_on_opencl(name):
    cases = [case for case in ENTRIES[name].cases(realistic=False) if case.dtype == ENTRIES[name].dtypes[0]]
    assert list(failures(Supple("opencl", 1), cases, is_lenient=False)) == []


@pytest.mark.parametrize("name", ENTRIES)
def test_a_peer_agrees_with_the_reference(name):
    """The reference reads a model as Supple does, so it cannot vouch for that reading."""
    first = ENTRIES[name].cases(realistic=False)[:1]
    if any(failures(OnnxRuntime("cpu", 1), first, is_lenient=True)):
        assert list(failures(PyTorch("cpu", 1), first, is_lenient=True)) == []
