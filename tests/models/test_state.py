"""The real decoders give ONNX Runtime's logits when a State holds their caches, and never copy those."""

import json
import subprocess
from pathlib import Path

import pytest
import supple

from benchmarks import zoo
from benchmarks.agreement import disagreements
from benchmarks.engines import load_onnxruntime
from benchmarks.zoo.signatures import CachedDecoder

CASES = [
    (name, exporter)
    for name, entry in zoo.MODELS.items()
    if isinstance(entry.signature, CachedDecoder)
    for exporter in entry.exporters
]


@pytest.mark.parametrize(("name", "exporter"), CASES)
def test_decoding_matches_onnx_runtime(name, exporter):
    path = zoo.model_path(name, exporter)
    model = supple.compile(path, state="auto")
    assert [spec.name for spec in model.inputs] == ["input_ids", "attention_mask", "position_ids"]
    reference = load_onnxruntime(path, threads=2)
    state = model.new_state()
    for batch in (1, 3):
        state.reset()
        cache = {}
        for length in (61, 1, 1, 1, 1, 1, 7):
            sizes = zoo.Sizes(batch=batch, length=length, past=state.length, padded=batch > 1)
            feeds = zoo.make_feeds(name, sizes, seed=state.length) | cache
            expected = reference(feeds)
            outputs = model.run({spec.name: feeds[spec.name] for spec in model.inputs}, state=state)
            outputs |= {key.replace("past_key_values", "present"): state[key] for key in state}
            assert not disagreements(outputs, expected)
            cache = {key: expected[key.replace("past_key_values", "present")] for key in state}
    assert (state.length, state.capacity) == (73, 128)


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_the_batch_is_found_where_no_two_sizes_share_a_name(exporter):
    feeds = zoo.make_feeds("llama-small", zoo.Sizes(batch=2, length=5))
    shapes = {
        name: (f"b{i}", f"n{i}") if array.ndim == 2 else (f"b{i}", array.shape[1], f"n{i}", array.shape[3])
        for i, (name, array) in enumerate(feeds.items())
    }
    path = zoo.model_path("llama-small", exporter)
    model = supple.compile(path, state="auto", shapes=shapes)
    outputs = model.run({spec.name: feeds[spec.name] for spec in model.inputs}, state=model.new_state())
    assert not disagreements(outputs, {"logits": load_onnxruntime(path, threads=2)(feeds)["logits"]})


@pytest.mark.parametrize(("name", "exporter"), CASES)
def test_only_the_new_positions_are_written(name, exporter):
    command = Path(supple.__file__).parent / "bin" / "supple"
    report = subprocess.check_output(
        [command, "explain", zoo.model_path(name, exporter), "--state", "--json"]
    )
    signature = zoo.MODELS[name].signature
    writers = []
    for group in json.loads(report)["groups"]:
        for written in group["writes"]:
            is_long = any("past" in str(size) or "capacity" in str(size) for size in written["shape"])
            if is_long and signature.head_size in written["shape"]:
                writers.append(written["name"])
    assert sorted(writers) == sorted(key for key in signature.inputs() if key.startswith("past"))
