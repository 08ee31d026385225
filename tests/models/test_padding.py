"""Under `padding_mask`, every text encoder keeps its real positions and gives zeros at the padded ones."""

import numpy as np
import pytest
import supple

from benchmarks import zoo
from benchmarks.agreement import disagreements
from benchmarks.engines import load_onnxruntime
from benchmarks.zoo.signatures import TextEncoder

CASES = [
    (name, exporter)
    for name, entry in zoo.MODELS.items()
    if isinstance(entry.signature, TextEncoder)
    for exporter in entry.exporters
]

MASKS = {
    "right": np.arange(19) < np.array([[3], [19], [11]]),
    "left": np.arange(19) >= np.array([[16], [0], [8]]),
    "holes": np.random.default_rng(0).random((4, 9)) < 0.6,
    "all real": np.ones((2, 8)),
    "an empty sequence": np.array([[0, 0, 0], [1, 1, 0]]),
    "nothing real": np.zeros((2, 3)),
    "one sequence": np.array([[1, 1, 1, 1, 0]]),
    "one token": np.ones((1, 1)),
}


@pytest.mark.parametrize(("name", "exporter"), CASES)
def test_real_positions_are_unchanged(name, exporter):
    path = zoo.model_path(name, exporter)
    model = supple.compile(path, padding_mask="attention_mask", cache=False)
    reference = load_onnxruntime(path, threads=2)
    for pattern, mask in MASKS.items():
        feeds = zoo.make_feeds(name, zoo.Sizes(*mask.shape)) | {"attention_mask": mask.astype(np.int64)}
        actual = model.run(feeds)
        expected = {key: np.where(mask[..., None], value, 0) for key, value in reference(feeds).items()}
        assert not disagreements(actual, expected), pattern
        assert not actual["last_hidden_state"][mask == 0].any(), pattern
