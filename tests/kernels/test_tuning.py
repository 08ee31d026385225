"""The tuner, and its records."""

import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import pytest
import supple
from command import PROGRAM

HEAT = Path(__file__).parents[2] / "examples" / "kernels" / "heat1d.sk"
U, SOURCE = np.linspace(0, 1, 5000, dtype=np.float32) ** 2, np.zeros(9, np.float32)


@pytest.fixture
def records(tmp_path, monkeypatch):
    monkeypatch.setenv("SUPPLE_TUNING_DIR", str(tmp_path / "records"))
    return tmp_path / "records"


def test_the_command_searches_the_declared_range(command, records):
    report = command.json("tune", str(HEAT), "--budget", "5", "--shape", "u0=N<=3000", "--dim", "T=6")
    assert report["candidates"] > 0
    assert report["rejected"] == 0
    assert report["samples"][-1] == {"N": 3000, "T": 6}
    assert report["samples"][0]["N"] < 3000
    (path,) = records.iterdir()
    assert report["kernels"][0]["record"] == str(path)
    record = json.loads(path.read_text())
    assert (record["format"], record["version"], record["kernel"]) == ("supple-tuning", 1, path.stem)
    assert record["cpu"]


def test_a_filter_stays_small(command, records):
    sample = command.json("tune", str(HEAT.with_name("conv2d.sk")), "--budget", "0.5")["samples"][-1]
    assert sample["R"] == sample["S"] == 3 < sample["H"]


def test_a_model_gets_a_record_for_each_kernel(command, records):
    report = command.json("tune", "encoder.onnx", "--budget", "0.1")
    assert len(list(records.iterdir())) == len(report["kernels"]) > 3


def test_a_terminal_shows_progress(records):
    terminal, other_end = pty.openpty()
    subprocess.run(
        [PROGRAM, "tune", HEAT, "--budget", "0.1"], stderr=other_end, stdout=subprocess.DEVNULL, check=True
    )
    assert b"Tuning [" in os.read(terminal, 4096)
    for descriptor in (terminal, other_end):
        os.close(descriptor)


def tuned_note(command):
    return [note for note in command.json("explain", str(HEAT))["groups"][0]["schedule"] if "tuned" in note]


def test_later_compiles_use_a_record_of_version_1(command, records, tmp_path, monkeypatch):
    monkeypatch.setenv("SUPPLE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("SUPPLE_CACHE_LIMIT", "1G")
    expected = supple.kernel(HEAT, tune=0.1)(U, SOURCE)
    (path,) = records.iterdir()
    choices = [{"up_to_bytes": 1024, "knobs": {"steps": -4}}, {"up_to_bytes": None, "knobs": {"tile": -3}}]
    path.write_text(
        json.dumps({"format": "supple-tuning", "version": 1, "kernel": path.stem, "choices": choices})
    )
    assert tuned_note(command) == ["tuned: steps=-4 up to 1.0 KiB; then tile=-3"]
    # The cache must not serve the code from before, and the tuner must not start again.
    before = supple.stats()["compilations"]
    model = supple.kernel(HEAT, tune=True)
    assert 0 < supple.stats()["compilations"] - before <= 2
    np.testing.assert_array_equal(model(U, SOURCE), expected)
    np.testing.assert_array_equal(model(U[:99], SOURCE)[:50], expected[:50])


@pytest.mark.parametrize(
    "change",
    [
        {"version": 2},
        {"choices": []},
        {"choices": [{"up_to_bytes": None, "knobs": {"tile": 99}}]},
        {"choices": 3},
    ],
)
def test_a_record_that_cannot_be_read_is_left_alone(command, records, change):
    supple.kernel(HEAT, tune=0.01)
    (path,) = records.iterdir()
    text = json.dumps(
        json.loads(path.read_text()) | {"choices": [{"up_to_bytes": None, "knobs": {"tile": 1}}]} | change
    )
    path.write_text(text)
    (records / "cut.json").write_text(text[:40])
    assert tuned_note(command) == []
    assert path.read_text() == text


@pytest.mark.parametrize("tune", [-1, "yes", float("nan")])
def test_a_budget_must_be_seconds(tune):
    with pytest.raises(supple.InputError, match="tune must be"):
        supple.kernel(HEAT, tune=tune)
