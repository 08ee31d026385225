"""`verify` raises no false alarm on any real model."""

import pytest
import supple

from benchmarks import zoo


@pytest.mark.parametrize("name", zoo.MODELS)
def test_every_model_passes(name):
    report = supple.verify(zoo.model_path(name, zoo.MODELS[name].exporters[-1]), repro=None)
    assert report.ok, report


@pytest.mark.parametrize("name", ["minilm", "resnet18"])
@pytest.mark.parametrize(
    "options",
    [{"precision": "int8"}, {"precision": "bfloat16"}, {"against": "onnxruntime"}, {"gradients": True}],
    ids=str,
)
def test_so_do_other_precisions_judges_and_gradients(name, options):
    report = supple.verify(zoo.model_path(name, "dynamo"), edges=False, repro=None, **options)
    assert report.ok, report
