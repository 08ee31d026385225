"""A published decoder that holds its first step and its later ones as the two branches of an If."""

import numpy as np
import onnxruntime
import supple
from huggingface_hub import hf_hub_download

from benchmarks.agreement import disagreements


def test_whisper_decodes_from_one_compilation():
    path = hf_hub_download("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx")
    before = supple.stats()["compilations"]
    ours, peer = (runtime.InferenceSession(path) for runtime in (supple, onnxruntime))
    names = [output.name for output in peer.get_outputs()]
    empty = np.zeros((1, 6, 0, 64), np.float32)
    feeds = {each.name: empty for each in peer.get_inputs()} | {
        "input_ids": np.array([[50258, 50259, 50359]]),
        "encoder_hidden_states": np.random.default_rng(0).standard_normal((1, 1500, 384), np.float32),
    }
    for step in range(4):
        feeds["use_cache_branch"] = np.array([step > 0])
        actual, expected = (dict(zip(names, each.run(None, feeds), strict=True)) for each in (ours, peer))
        assert disagreements(actual, expected) == []
        feeds["input_ids"] = actual["logits"][:, -1:].argmax(-1)
        # The encoder's keys and values come from the first step alone.
        kept = [name for name in names if name.startswith("present") and (step == 0 or "decoder" in name)]
        feeds |= {name.replace("present", "past_key_values"): actual[name] for name in kept}
    assert supple.stats()["compilations"] == before + 1
