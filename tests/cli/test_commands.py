import json
import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import supple
from toy_models import WIDTH, assert_encodes, encoder_feeds, transposer


def test_version_and_help(command):
    assert command.text("--version") == f"supple {supple.__version__}\n"
    assert re.search(r"(?s)run.*bench.*profile.*explain", command.text("--help"))
    assert "--seconds" in command.text("bench", "--help")


def test_python_starts_the_command():
    words = [sys.executable, "-m", "supple", "--version"]
    output = subprocess.check_output(words, cwd=Path(supple.__file__).parents[1], text=True)
    assert output == f"supple {supple.__version__}\n"


def test_run_saves_and_summarises_the_outputs(command):
    feeds = encoder_feeds(2, 7)
    for name, array in feeds.items():
        np.save(name, array)
    inputs = ["--input", "ids=ids.npy", "--input", "mask=mask.npy"]
    report = command.json("run", *inputs, "encoder.onnx", "-o", "out.npz", "--threads", "1")
    with np.load("out.npz") as archive:
        outputs = dict(archive)
    assert_encodes(outputs, feeds)
    assert report["inputs"][0] == {"name": "ids", "dtype": "int64", "shape": [2, 7]}
    pooled = outputs["pooled"]
    assert report["outputs"][1] == {
        "name": "pooled",
        "dtype": "float32",
        "shape": [2, WIDTH],
        "first": pooled[0, :6].tolist(),
        "min": pooled.min(),
        "max": pooled.max(),
        "mean": pytest.approx(pooled.mean()),
    }
    assert re.search(
        rf"pooled +float32\[2, 24\] +min {pooled.min():.6g}", command.text("run", "encoder.onnx", *inputs)
    )


def test_json_stays_valid_for_nan_and_for_nothing(command):
    model = command.save(transposer())
    np.save("x", np.array([[np.nan, -np.inf, 1]], np.float32))
    assert command.json("run", model, "--input", "x=x.npy")["outputs"][0]["first"] == ["nan", "-inf", 1]
    assert command.json("run", model, "--dim", "rows=0")["outputs"][0]["max"] is None


def test_bench_reports_latency(command):
    report = command.json("bench", "encoder.onnx", "--runs", "20", "--threads", "2")
    assert (report["runs"], report["threads"]) == (20, 2)
    times = [report["latency_ms"][name] for name in ("min", "median", "p90", "p99", "max")]
    assert times == sorted(times) and times[0] > 0 and report["compile_seconds"] > 0

    assert command.text("bench", "encoder.onnx", "--seconds", "0.01", "-o", "report.txt") == ""
    assert re.search(r"(?s)Compiled.*median", Path("report.txt").read_text())


def test_explain_shows_groups_shapes_and_memory(command):
    report = command.json("explain", "encoder.onnx", "--dim", "batch=3", "--dim", "length=100")
    assert report["outputs"][0]["shape"] == ["batch", "length", WIDTH]
    sources = [source for group in report["groups"] for source in group["sources"]]
    for node in ("make_embedded", "make_projected", "make_tokens", "make_pooled"):
        assert any(node in source for source in sources)
    memory = report["memory"]
    assert memory["sizes"] == {"batch": 3, "length": 100}
    assert memory["arena_bytes"] == sum(
        slot["bytes"] for arena in memory["arenas"] for slot in arena["slots"]
    )

    text = command.text("explain", "encoder.onnx", "--shape", "ids=2,n", "--shape", "mask=2,n")
    assert re.search(r"(?s)int64\[2, n\].*Fusion groups.*make_projected.*Memory plan at n = 16", text)


def test_explain_prints_every_stage(command):
    listed = re.search(r"--stage NAME .*: (.*)", command.text("explain", "--help"))
    texts = {
        stage: command.text("explain", "encoder.onnx", "--stage", stage) for stage in listed[1].split(", ")
    }
    assert all(texts.values())
    assert any("ids = input(i64[batch, length])" in text for text in texts.values())
    assert any(re.search(r"(?m)^def .* -> ", text) for text in texts.values())
    first = next(iter(texts))
    assert command.json("explain", "encoder.onnx", "--stage", first) == {"stage": first, "text": texts[first]}


def test_explain_needs_no_machine_of_the_target(command):
    other = "aarch64" if platform.machine() == "x86_64" else "x86-64-v3"
    assert command.json("explain", "encoder.onnx", "--target", other)["kernels"] > 0
    assert "supple: " in command.error("run", "encoder.onnx", "--target", other)


@pytest.mark.parametrize("words", [["run"], ["profile", "--runs", "1"], ["explain"]], ids=" ".join)
def test_odd_names_stay_text(command, words):
    name = '"}, {0} %s \\ \n\x1b[31m größe'
    proto = transposer(shape=("1", name), names=(name, "y@"))
    Path("odd.onnx").write_bytes(proto.SerializeToString().replace(b"y@", b"y\xff"))
    report = command.json(*words, "odd.onnx")
    assert report["inputs"][0]["name"] == name
    assert "y\\\\xff" in json.dumps(report) or "y\\ufffd" in json.dumps(report)
    assert "\x1b" not in command.text(*words, "odd.onnx")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "Usage"),
        ("walk encoder.onnx", "walk"),
        ("run", "MODEL"),
        ("run encoder.onnx --fast", "--fast"),
        ("run absent.onnx", "absent.onnx"),
        ("run encoder.onnx --threads 0", "--threads"),
        ("run encoder.onnx --target vax", "vax"),
        ("run encoder.onnx --dim width=3", '"batch", "length"'),
        ("run encoder.onnx --dim batch=3x", "batch=3x"),
        ("run encoder.onnx --dim batch=-1", "negative"),
        ("run encoder.onnx --dim batch=1 --dim batch=2", "twice"),
        ("run encoder.onnx --dim batch=4000000000 --dim length=4000000000", "4000000000"),
        ("run encoder.onnx --dim batch=5 --input ids=ids.npy", '"batch" is 1'),
        ("run encoder.onnx --input ids.npy", "NAME=FILE.npy"),
        ("run encoder.onnx --input idz=ids.npy", '"ids", "mask"'),
        ("run encoder.onnx --input ids=absent.npy", "absent.npy"),
        ("run encoder.onnx --input ids=encoder.onnx", "not a NumPy array"),
        ("run encoder.onnx --input mask=ids.npy", "float32"),
        ("run encoder.onnx --input ids=ids.npy", "index 99 is out of range"),
        ("run encoder.onnx --shape ids=1", '"ids"'),
        ("run encoder.onnx -o absent/out.npz", "absent/out.npz"),
        ("run encoder.onnx -o out.npy", ".npz"),
        ("bench encoder.onnx --runs 1 --seconds 1", "excludes"),
        ("explain encoder.onnx --stage nowhere", "nowhere"),
    ],
)
def test_bad_usage_and_input_exit_with_2_and_the_cause(command, words, cause):
    np.save("ids", np.array([[1, 99]]))
    assert cause in command.error(*words.split())
