"""Real models as a file, a library and an executable, and on other CPUs."""

import pytest
import supple
from programs import (
    assert_identical,
    build_library_runner,
    emulator,
    library_outputs,
    needed_libraries,
    outputs_of,
    prefix,
)

from benchmarks import zoo
from benchmarks.agreement import disagreements

SIZES = {
    "minilm": [zoo.Sizes(1, 1), zoo.Sizes(1, 16), zoo.Sizes(3, 33, padded=True), zoo.Sizes(2, 300)],
    "resnet18": [
        zoo.Sizes(batch, height=height, width=width)
        for batch, height, width in [(1, 32, 32), (2, 65, 47), (1, 224, 224)]
    ],
}


@pytest.mark.parametrize("name", SIZES)
def test_each_form_gives_the_results_of_the_process(name, tmp_path):
    model = supple.compile(zoo.model_path(name, "torchscript"))
    for kind, file in [("model", "it.supple"), ("library", "libit.so"), ("executable", "it")]:
        model.save(tmp_path / file, emit=kind)
    runner = prefix() / "bin/supple-run"
    assert [needed_libraries(binary) for binary in (runner, tmp_path / "libit.so", tmp_path / "it")] == [
        []
    ] * 3
    linked = build_library_runner(tmp_path / "libit.so", "it")
    for sizes in SIZES[name]:
        feeds = zoo.make_feeds(name, sizes)
        expected = model.run(feeds)
        assert_identical(outputs_of([runner, tmp_path / "it.supple"], feeds, tmp_path), expected)
        assert_identical(outputs_of([tmp_path / "it"], feeds, tmp_path), expected)
        assert_identical(library_outputs([linked], model, feeds, tmp_path), expected)


@pytest.mark.parametrize("name", SIZES)
@pytest.mark.parametrize(("target", "cpu"), [("aarch64", "cortex-a53"), ("x86-64", "Nehalem")])
def test_other_cpus_agree(name, target, cpu, tmp_path):
    path, feeds = zoo.model_path(name, "torchscript"), zoo.make_feeds(name, SIZES[name][1])
    supple.compile(path, target=[target]).save(tmp_path / "it", emit="executable")
    outputs = outputs_of([*emulator(cpu), tmp_path / "it"], feeds, tmp_path)
    assert disagreements(outputs, supple.compile(path).run(feeds)) == []
