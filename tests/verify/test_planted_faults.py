"""Faults that are planted in the compiler are found, and laid at the right node."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import supple
from supple._planted import verify_with
from toy_models import from_text


def network(layers=4):
    """Layers of different widths, so that no two share a kernel. The third one's values are large."""
    random = np.random.default_rng(0)
    lines, weights = [], {"axis": np.array([1]), "large": np.float32(400)}
    widths = [16 * (layer + 1) for layer in range(layers + 1)]
    for i in range(layers):
        weights[f"w{i}"] = random.normal(0, widths[i] ** -0.5, widths[i : i + 2]).astype(np.float32)
        weights[f"b{i}"] = random.normal(0, 0.3, widths[i + 1]).astype(np.float32)
        weights[f"g{i}"] = random.uniform(1, 2, widths[i + 1]).astype(np.float32)
        lines += [
            f"product{i} = MatMul(x{i}, w{i})",
            f"biased{i} = Add(product{i}, b{i})",
            f"active{i} = Relu(biased{i})",
            f"turned{i} = Transpose<perm = [0, 2, 1]>(active{i})",
            f"scores{i} = MatMul(active{i}, turned{i})",
            f"shares{i} = Softmax(scores{i})",
            f"mixed{i} = MatMul(shares{i}, active{i})",
            f"grown{i} = Mul(mixed{i}, large)" if i == 2 else f"grown{i} = Identity(mixed{i})",
            f"x{i + 1} = LayerNormalization(grown{i}, g{i})",
        ]
    lines += [f"pooled = ReduceMean<keepdims = 0>(x{layers}, axis)", "y = Tanh(pooled)"]
    signature = f"net (float[batch, length, 16] x0) => (float[batch, {widths[-1]}] y)"
    return from_text(signature + "{" + "\n".join(lines) + "}", **weights)


@pytest.fixture
def planted(tmp_path):
    onnx.save(network(), tmp_path / "model.onnx")

    def run(fault, node, model=tmp_path / "model.onnx", inputs="", gradient=False):
        return json.loads(verify_with(str(model), fault, node, str(tmp_path / "repro"), inputs, gradient))

    return run


def assert_reproduces(planted, report, fault, node, most_nodes, gradient=False):
    found = report["fault"]
    small = onnx.load(found["model"])
    onnx.checker.check_model(small, full_check=True)
    assert len(small.graph.node) <= most_nodes
    again = planted(fault, node, found["model"], found["inputs"], gradient)
    assert (again["trials"][0]["status"], again["first_bad_node"]) == ("failed", report["first_bad_node"])
    inputs = dict(np.load(found["inputs"]))
    assert supple.verify(found["model"], inputs, gradients=gradient).ok
    if not gradient:
        assert onnxruntime.InferenceSession(found["model"]).run(None, inputs)


def test_the_model_passes_with_no_fault(planted, tmp_path):
    report = planted("none", "make_")
    assert (report["ok"], report["first_bad_node"], report["fault"], report["caveats"]) == (
        True,
        None,
        None,
        [],
    )
    assert not (tmp_path / "repro").exists()


@pytest.mark.parametrize("layer", [0, 2])
def test_a_dropped_epilogue_shows_only_when_fused(planted, layer):
    node = f'"make_active{layer}"'
    report = planted("dropped epilogue", node)
    fault = report["fault"]
    assert (report["ok"], report["first_bad_node"]) == (False, f"make_active{layer}")
    assert (fault["kind"], fault["operator"], fault["only_when_fused"]) == ("mismatch", "Relu", True)
    assert [text.split()[-1] for text in fault["nodes"]] == ["(MatMul)", "(Add)", "(Relu)"]
    worst = fault["at_node"]["worst"]
    assert worst["expected"] == 0 > -0.1 > worst["actual"]
    assert_reproduces(planted, report, "dropped epilogue", node, 3)


def test_a_wrong_tail_mask_shows_only_at_an_edge_size(planted):
    node = '"make_shares1"'
    report = planted("wrong tail mask", node)
    assert (report["trials"][0]["status"], report["fault"]["trial"]) == ("passed", "odd")
    assert report["first_bad_node"] == "make_shares1"
    assert_reproduces(planted, report, "wrong tail mask", node, 2)


def test_a_float16_overflow_is_found_though_the_output_is_finite(planted):
    node = '"make_x3"'
    report = planted("float16 overflow", node)
    assert (report["first_bad_node"], report["fault"]["only_when_fused"]) == ("make_x3", False)
    assert report["fault"]["at_node"]["relative_error"] > 0.5
    assert_reproduces(planted, report, "float16 overflow", node, 1)


def test_rounding_to_float16_is_found_though_nothing_overflows(planted):
    assert planted("float16 overflow", '"make_x4"')["first_bad_node"] == "make_x4"


def test_a_fault_in_a_gradient_is_laid_at_the_node_that_it_is_the_gradient_of(planted, tmp_path):
    onnx.save(network(layers=1), tmp_path / "model.onnx")
    node = 'the gradient of node "make_y"'
    assert planted("none", node, gradient=True)["ok"]
    report = planted("float16 overflow", node, gradient=True)
    assert (report["first_bad_node"], report["fault"]["source"]) == ("make_y", node + " (Tanh)")
    assert_reproduces(planted, report, "float16 overflow", node, 1, gradient=True)
