"""A quantised export compiles once, and is as near to its float model as ONNX Runtime's run of it is."""

import numpy as np
import pytest
import supple
from shapes import sizes_to_test

from benchmarks import zoo
from benchmarks.engines import load_onnxruntime


@pytest.mark.parametrize("name", [name for name, entry in zoo.MODELS.items() if entry.quantized_from])
def test_the_error_is_that_of_quantisation(name):
    path = zoo.model_path(name, "published")
    before = supple.stats()["compilations"]
    model = supple.compile(path)
    peer = load_onnxruntime(path, threads=2)
    exact = load_onnxruntime(zoo.model_path(zoo.MODELS[name].quantized_from, "published"), threads=2)
    # One rounding that falls the other way moves every later value, so only the errors' sizes can agree.
    for seed, sizes in enumerate(sizes_to_test(name)):
        feeds = zoo.make_feeds(name, sizes, seed)
        found, peers, wanted = (run(feeds)["last_hidden_state"] for run in (model.run, peer, exact))
        assert np.linalg.norm(found - wanted) <= 1.25 * np.linalg.norm(peers - wanted), sizes
    assert supple.stats()["compilations"] == before + 1
