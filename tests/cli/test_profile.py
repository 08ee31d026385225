import json
import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from toy_models import from_text

ENCODER = ["encoder.onnx", "--dim", "batch=3", "--dim", "length=7", "--runs", "5", "--threads", "2"]


def profile(command, model, *arguments):
    return command.json("profile", command.save(model), "--runs", "1", *arguments)


def test_figures_agree_with_each_other(command):
    report = command.json("profile", *ENCODER)
    assert (report["runs"], report["threads"]) == (5, 2)
    assert [tensor["shape"] for tensor in report["inputs"]] == [[3, 7], [3, 7]]
    assert any("make_projected" in source for step in report["steps"] for source in step["sources"])
    for key in ("ms", "operations", "bytes", "weight_bytes", "floor_ms"):
        for part in ("steps", "kernels"):
            assert sum(entry[key] for entry in report[part]) == pytest.approx(report["total"][key])
    for step in report["steps"]:
        assert step["gflops"] * step["ms"] * 1e6 == pytest.approx(step["operations"])
        assert step["gigabytes_per_second"] * step["ms"] * 1e6 == pytest.approx(step["bytes"])
        assert step["roofline_share"] * step["ms"] == pytest.approx(step["floor_ms"])
        assert step["floor_ms"] * report["roofline"]["gflops"] * 1e6 >= 0.999 * step["operations"]
    working_sets = [point["working_set_bytes"] for point in report["roofline"]["bandwidths"]]
    assert working_sets == sorted(working_sets) and working_sets[0] <= 2**20 and working_sets[-1] >= 2**28


def test_text_has_steps_kernels_and_the_roofline(command):
    assert command.text("profile", *ENCODER, "-o", "report.txt") == ""
    pattern = r"(?s)Steps.*3x7x24.*MatMul.*Kernels.*all.*Roofline: \d+ GFLOP/s.*runs: 5"
    assert re.search(pattern, Path("report.txt").read_text())


def test_counts_a_product_and_its_epilogue(command):
    text = "g (float[n, 32] x) => (float[n, 64] y) { product = MatMul(x, weight) y = Add(product, bias) }"
    random = np.random.default_rng(0)
    model = from_text(text, weight=random.random((32, 64), np.float32), bias=random.random(64, np.float32))
    total = profile(command, model, "--dim=n=5")["total"]
    assert total["operations"] == 5 * 64 * (2 * 32 + 1)
    assert total["weight_bytes"] == 4 * (32 * 64 + 64)
    assert total["bytes"] == total["weight_bytes"] + 4 * 5 * (32 + 64)


def test_counts_every_product_of_an_attention(command):
    text = """g (float[n, 64] q, float[64, n] k, float[n, 64] v) => (float[n, 64] y) {
        scores = MatMul(q, k)
        weights = Softmax(scores)
        y = MatMul(weights, v)
    }"""
    products = 2 * 2 * 40 * 40 * 64
    assert products < profile(command, from_text(text), "--dim=n=40")["total"]["operations"] < 1.05 * products


def test_a_gather_counts_only_what_it_reads(command):
    table = np.arange(1000 * 16, dtype=np.float32).reshape(1000, 16)
    model = from_text("g (int64[n] ids) => (float[n, 16] y) { y = Gather(table, ids) }", table=table)
    total = profile(command, model, "--dim=n=3")["total"]
    assert (total["operations"], total["weight_bytes"]) == (0, 4 * 3 * 16)
    assert total["bytes"] == 3 * (8 + 2 * 4 * 16)


def test_identical_kernels_are_grouped(command):
    text = """g (float[n, 64] x) => (float[n, 16] y) {
        a = MatMul(x, first)
        b = MatMul(a, second)
        y = MatMul(b, third)
    }"""
    random = np.random.default_rng(0)
    shapes = {"first": (64, 64), "second": (64, 64), "third": (64, 16)}
    weights = {name: random.random(shape, np.float32) for name, shape in shapes.items()}
    kernels = profile(command, from_text(text, **weights))["kernels"]
    assert sorted(kernel["steps"] for kernel in kernels) == [[0, 1], [2]]
    assert kernels[0]["ms"] >= kernels[1]["ms"]


def test_a_shared_constant_brings_no_sources(command):
    text = """g (float[n, 8] x, float[m] z) => (float[n, 8] a, float[m] b) { a = Relu(x) b = Relu(z) }"""
    sources = sorted(step["sources"] for step in profile(command, from_text(text))["steps"])
    assert sources == [['node "make_a" (Relu)'], ['node "make_b" (Relu)']]


@pytest.mark.parametrize(("length", "size"), [(6, 6), (6_000_000, None)], ids=["recomputed", "too costly"])
def test_sizes_that_depend_on_data(command, length, size):
    text = """g (float[n] x) => (float[m] y) {
        count = ReduceSum<keepdims = 1>(x)
        shape = Cast<to = 7>(count)
        wide = Expand(count, shape)
        y = Exp(wide)
    }"""
    np.save("x.npy", (np.arange(length) < 6).astype(np.float32))
    report = profile(command, from_text(text), "--input", "x=x.npy")
    assert report["steps"][-1]["writes"][0]["shape"] == [size]
    assert (report["total"]["bytes"] is None) == (size is None)
    assert f"> {size or '?'} " in command.text("profile", "model.onnx", "--runs=1", "--input=x=x.npy")


def test_an_empty_call_has_no_work(command):
    total = profile(command, from_text("g (float[n] x) => (float[n] y) { y = Exp(x) }"), "--dim=n=0")["total"]
    assert (total["operations"], total["bytes"], total["floor_ms"]) == (0, 0, 0)


def test_trace_lays_the_steps_end_to_end(command):
    steps = command.json("profile", *ENCODER, "--trace", "trace.json")["steps"]
    events = [
        event for event in json.loads(Path("trace.json").read_text())["traceEvents"] if event["ph"] == "X"
    ]
    assert [event["args"] for event in events] == steps
    assert [event["dur"] for event in events] == pytest.approx([1e3 * step["ms"] for step in steps], abs=1e-3)
    for earlier, later in pairwise(events):
        assert later["ts"] == pytest.approx(earlier["ts"] + earlier["dur"])
    assert "absent" in command.error("profile", *ENCODER, "--trace", "absent/trace.json")


def test_odd_names_stay_text_in_the_trace(command):
    model = from_text("g (float[n] x) => (float[n] y) { y = Exp(x) }")
    model.graph.node[0].name = '"}], <b> {0} (\\ \n\x1b größe'
    assert "\x1b" not in command.text("profile", command.save(model), "--runs=1", "--trace=trace.json")
    name = json.loads(Path("trace.json").read_text())["traceEvents"][-1]["name"]
    assert name == r'Exp "\"}], <b> {0} (\\ \x0a\x1b größe"'


def test_a_loop_counts_each_step_and_a_branch_that_is_not_taken_nothing(command):
    text = """g (float[8, 8] x, int64 at) => (float[8, 8] y, float[?] z) <int64 n = {10}, int64 two = {2}> {
        y = Loop(n, , x) <body = step (int64 i, bool go, float[8, 8] v) => (bool on, float[8, 8] w) {
            on = Identity(go) w = MatMul(v, x)
        }>
        inside = Less(at, two)
        z = If(inside) <
            then_branch = a () => (float[?] p) {
                sizes = Constant<value_ints = [3, 4]>() size = Gather(sizes, at)
                count = Cast<to = 1>(size) one = Constant<value_float = 1.0>() p = Range(one, count, one)
            },
            else_branch = b () => (float[?] q) { q = Constant<value_floats = [1.0]>() }>
    }"""
    np.save("at.npy", np.array(7))
    steps = profile(command, from_text(text), "--input", "at=at.npy")["steps"]
    assert [(step["launches"], step["operations"]) for step in steps if step["kernel"] == "dot"] == [
        (10, 10240)
    ]
    assert {step["launches"] for step in steps if any("Range" in source for source in step["sources"])} == {0}
