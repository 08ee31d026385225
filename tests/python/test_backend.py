import pickle

import numpy as np
import onnx.backend.base
import pytest
import supple
from onnx import helper
from toy_models import assert_encodes, encoder, encoder_feeds, transposer


def test_the_module_and_its_class_are_backends():
    assert isinstance(supple.onnx_backend, onnx.backend.base.Backend)
    assert issubclass(supple.onnx_backend.Backend, onnx.backend.base.Backend)
    assert [supple.onnx_backend.supports_device(name) for name in ("CPU", "CUDA:1")] == [True, False]
    with pytest.raises(supple.DeviceError, match="CUDA"):
        supple.onnx_backend.prepare(encoder(), "CUDA")


def test_inputs_and_outputs_by_place_or_by_name():
    prepared, feeds = supple.onnx_backend.prepare(encoder(), threads=1), encoder_feeds(2, 3)
    assert_encodes(dict(zip(("tokens", "pooled"), prepared.run(feeds), strict=True)), feeds)
    outputs = prepared.run(list(feeds.values()))
    assert_encodes({"tokens": outputs["tokens"], "pooled": outputs.pooled}, feeds)
    assert (pickle.loads(pickle.dumps(outputs)).pooled == outputs.pooled).all()
    with pytest.raises(supple.InputError, match="takes 2 inputs"):
        prepared.run(feeds["ids"])
    assert supple.onnx_backend.run_model(transposer(), np.ones((1, 2), np.float32))[0].shape == (2, 1)


def test_one_node():
    run_node, x = supple.onnx_backend.run_node, np.float32([[-1, 5]])
    assert run_node(helper.make_node("Clip", ["x", "", "top"], ["y"]), [x, np.float32(2)])[0].tolist() == [
        [-1, 2]
    ]
    assert run_node(helper.make_node("Add", ["x", "x"], ["y"]), [x, x])[0].tolist() == [[-2, 10]]
    assert run_node(helper.make_node("Squeeze", ["x"], ["y"], axes=[0]), [x], opset_version=11).y.shape == (
        2,
    )
    assert run_node(helper.make_node("SequenceLength", ["s"], ["y"]), [[x, x]])[0] == 2
