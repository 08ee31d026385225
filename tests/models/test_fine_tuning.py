"""The example that fine-tunes MiniLM."""

import onnxruntime

from tests.gpu.running import run_python


def test_minilm_learns_to_classify(tmp_path):
    result = run_python("examples/fine_tune.py", "--output", tmp_path / "classifier.onnx")
    assert float(result.stdout.partition("%")[0]) > 70
    session = onnxruntime.InferenceSession(tmp_path / "classifier.onnx")
    assert session.get_outputs()[0].shape[1] == len(session.get_modelmeta().custom_metadata_map)
