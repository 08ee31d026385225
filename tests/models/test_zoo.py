"""Every real model compiles once, then matches ONNX Runtime at every shape.

Slow, and the first run exports the models. From the repository's root: `python -m pytest tests/models`.
"""

import pytest
import supple
from shapes import sizes_to_test

from benchmarks import zoo
from benchmarks.agreement import disagreements
from benchmarks.engines import load_onnxruntime

CASES = [
    (name, exporter)
    for name, entry in zoo.MODELS.items()
    if not entry.quantized_from
    for exporter in entry.exporters
]


def compilations():
    return supple.stats()["compilations"]


@pytest.mark.parametrize(("name", "exporter"), CASES)
def test_one_compilation_serves_every_shape(name, exporter):
    path = zoo.model_path(name, exporter)
    before = compilations()
    model = supple.compile(path, cache=False)
    assert compilations() == before + 1

    reference = load_onnxruntime(path, threads=2)
    problems = []
    for seed, sizes in enumerate(sizes_to_test(name)):
        feeds = zoo.make_feeds(name, sizes, seed)
        first_input, array = next(iter(feeds.items()))
        where = f"{first_input} {array.shape}" + (f" after {sizes.past} tokens" if sizes.past else "")
        problems += [f"{where}: {problem}" for problem in disagreements(model.run(feeds), reference(feeds))]
    assert not problems, "\n".join(problems)
    assert compilations() == before + 1
