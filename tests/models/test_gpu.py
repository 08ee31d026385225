"""Real models on OpenCL and under Oclgrind, and through NVRTC."""

import pytest
import supple

from benchmarks import zoo
from benchmarks.agreement import disagreements
from benchmarks.engines import load_onnxruntime
from benchmarks.zoo import Sizes
from tests.gpu.running import launches, run_on_oclgrind, spills

TEXTS = [Sizes(1, 1), Sizes(1, 16), Sizes(3, 33, padded=True), Sizes(1, 129), Sizes(8, 128, padded=True)]
SIZES = {
    "minilm": TEXTS,
    "resnet18": [
        Sizes(batch, height=height, width=width)
        for batch, height, width in [(1, 32, 32), (1, 224, 224), (3, 97, 131)]
    ],
    "distilgpt2": [Sizes(1, 1, 0), Sizes(1, 70, 0), Sizes(1, 1, 128), Sizes(4, 9, 63, padded=True)],
}


def check(name, exporter, all_sizes):
    path = zoo.model_path(name, exporter)
    model, reference = supple.compile(path, device="opencl"), load_onnxruntime(path, threads=2)
    for seed, sizes in enumerate(all_sizes):
        feeds = zoo.make_feeds(name, sizes, seed)
        assert not disagreements(model.run(feeds), reference(feeds)), sizes


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
@pytest.mark.parametrize("name", SIZES)
def test_one_compilation_serves_every_shape(name, exporter):
    check(name, exporter, SIZES[name])


@pytest.mark.parametrize("name", [*SIZES, "llama-small"])
def test_oclgrind_finds_no_race_or_bad_access(name):
    zoo.model_path(name)  # The exporter does not run under Oclgrind.
    sizes = SIZES[name][0] if name in SIZES else Sizes(1, 3, 2)
    script = f"from tests.models.test_gpu import *; check({name!r}, 'torchscript', [{sizes!r}])"
    # To follow races in distilgpt2's memory takes over 20 GB, so a smaller decoder stands in for that.
    run_on_oclgrind("-c", script, finds_races=name != "distilgpt2")


@pytest.mark.parametrize("target", ["cuda:sm_80", "cuda:sm_90"])
@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("name", [*SIZES, "bert-base", "resnet50"])
def test_every_kernel_compiles_without_spills(name, precision, target):
    assert set(spills(zoo.model_path(name), target, f"--precision={precision}").values()) == {0}


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_a_bert_layer_takes_seven_launches(exporter):
    counts = [
        sum(launches(zoo.model_path(name, exporter), "--dim=batch=1", "--dim=length=9"))
        for name in ("bert-12-layers", "bert-24-layers")
    ]
    assert counts[1] - counts[0] == 12 * 7
