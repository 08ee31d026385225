"""The compile cache on disk."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
import supple
from command import PROGRAM
from toy_models import assert_encodes, decoder, encoder, encoder_feeds, tokens

from tests.onnx.support import build, floats, noise

FEEDS = encoder_feeds(2, 5)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("SUPPLE_CACHE_LIMIT")
    monkeypatch.setenv("SUPPLE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def is_hit(action):
    before = supple.stats()
    action()
    counts = [supple.stats()[key] - before[key] for key in ("cache_hits", "compilations")]
    assert counts in ([1, 0], [0, 1])
    return counts[0] == 1


def hits(source, **options):
    return is_hit(lambda: supple.compile(source, **options))


def scaler(factor, size=1):
    return build(f"float[{size}] x", "y = Mul(x, w)", w=noise(size) * np.float32(factor))


def test_a_second_compilation_is_a_hit_and_the_same_model(command, folder):
    first = supple.compile(encoder())
    assert hits("encoder.onnx", threads=1)
    second = supple.compile(encoder())
    assert (second.inputs, second.outputs) == (first.inputs, first.outputs)
    assert_encodes(second.run(FEEDS), FEEDS)
    command.text("run", "encoder.onnx")
    assert len(list(folder.iterdir())) == 1
    assert folder.stat().st_mode & 0o777 == 0o700


def test_sessions_states_and_variants_are_cached():
    assert [is_hit(lambda: supple.InferenceSession(encoder())) for _ in range(2)] == [False, True]
    assert [hits(decoder(), state="auto") for _ in range(2)] == [False, True]
    model = supple.compile(decoder(), state="auto")
    assert model.run(tokens(1, 3), state=model.new_state())["picked"].shape == (1, 2, 3, 12)

    source, x = build("float[2, 3] x, int64[1] axes", "y = ReduceSum<keepdims = 0>(x, axes)"), noise(2, 3)

    def check(axis):
        np.testing.assert_allclose(supple.compile(source)(x, np.array([axis])), x.sum(axis), 1e-5)

    assert [is_hit(lambda axis=axis: check(axis)) for axis in (0, 1, 0, 1)] == [False, False, True, True]


def test_each_option_has_an_entry_of_its_own():
    choices = [
        {},
        {"target": "x86-64"},
        {"target": "x86-64-v2"},
        {"precision": "int8"},
        {"precision": "float16"},
        {"shapes": {"ids": "1, length"}},
        {"shapes": {"ids": "2, length"}},
        {"fuse": False},
        {"winograd": False},
    ]
    assert [hits(encoder(), **options) for options in choices * 2] == [False] * 9 + [True] * 9


def test_a_changed_weight_is_a_miss_whatever_the_file_s_time(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(scaler(1, 999), path, save_as_external_data=True, location="weights")
    assert [hits(path), hits(path)] == [False, True]
    times = (tmp_path / "weights").stat()
    with (tmp_path / "weights").open("r+b") as file:
        file.write(floats(7).tobytes())
    os.utime(tmp_path / "weights", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert supple.compile(path)(np.ones(999, np.float32))[0] == 7


def test_cache_false_neither_reads_nor_writes(command, folder):
    assert not hits(encoder(), cache=False)
    command.text("run", "encoder.onnx", "--no-cache")
    assert not folder.exists()
    assert [hits(encoder()), hits(encoder(), cache=False)] == [False, False]


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: os.truncate(path, 999),
        lambda path: path.write_bytes(path.read_bytes()[:99] + bytes(99) + path.read_bytes()[198:]),
        lambda path: path.write_bytes(path.read_bytes()[:8] + b"\x09" + path.read_bytes()[9:]),
        lambda path: supple.compile(scaler(1), cache=False).save(path),
        lambda path: path.chmod(0o666),
    ],
    ids=["empty", "cut", "weights", "newer", "another model", "anyone could write it"],
)
def test_a_damaged_entry_is_compiled_again(folder, damage):
    supple.compile(encoder())
    (entry,) = folder.iterdir()
    damage(entry)
    assert [hits(encoder()), hits(encoder())] == [False, True]
    assert_encodes(supple.compile(encoder()).run(FEEDS), FEEDS)


def test_a_model_needs_its_entry_no_longer(folder):
    supple.compile(encoder())
    model = supple.compile(encoder())
    os.truncate(*folder.iterdir(), 0)
    assert_encodes(model.run(FEEDS), FEEDS)


def test_the_least_recently_used_entry_makes_room(folder, monkeypatch):
    monkeypatch.setenv("SUPPLE_CACHE_LIMIT", "1M")
    results = []
    for factor in (1, 2, 1, 3, 1, 2):
        time.sleep(0.02)  # Longer than a tick of the file system's clock.
        results.append(hits(scaler(factor, 100_000)))
    assert results == [False, False, True, False, True, False]
    assert not hits(scaler(1, 300_000))
    assert [entry.stat().st_size // 100_000 for entry in folder.iterdir()] == [4, 4]


@pytest.mark.parametrize("place", ["/proc/no/room", "/dev/null/cache", "/sys"])
def test_a_folder_that_cannot_be_written_changes_nothing(place, monkeypatch):
    monkeypatch.setenv("SUPPLE_CACHE_DIR", place)
    assert_encodes(supple.compile(encoder()).run(FEEDS), FEEDS)


def test_an_entry_that_cannot_be_written_leaves_nothing(command, folder):
    command.save(scaler(1, 1_000_000))
    limit = (1_000_000, 1_000_000)
    subprocess.run(
        [PROGRAM, "run", "model.onnx"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
        check=True,
    )
    assert list(folder.iterdir()) == []


def test_processes_may_race_and_be_killed(command, folder):
    source = scaler(1, 4_000_000)
    words = [PROGRAM, "run", command.save(source), "--json"]
    started = time.monotonic()
    expected = subprocess.check_output([*words, "--no-cache"])
    duration = time.monotonic() - started
    for step in range(1, 9):
        process = subprocess.Popen(words, stdout=subprocess.DEVNULL)
        time.sleep(duration * step / 12)
        process.send_signal(signal.SIGKILL)
        process.wait()
        for entry in folder.glob("*.supple"):
            supple.load(entry)
            entry.unlink()
    racers = [subprocess.Popen(words, stdout=subprocess.PIPE) for _ in range(5)]
    command.text("cache", "clear")
    assert [racer.communicate()[0] for racer in racers] == [expected] * 5
    assert command.json("cache")["entries"] <= 1


def test_the_command_shows_and_clears_only_entries(command, folder):
    assert command.json("cache") == {"folder": str(folder), "entries": 0, "bytes": 0, "limit_bytes": 4 << 30}
    folder.mkdir()
    abandoned = folder / ".supple-partial-1"
    for path in (folder / "mine.supple", abandoned):
        path.write_text("precious")
    os.utime(abandoned, (0, 0))
    command.text("run", "encoder.onnx")
    assert not abandoned.exists()
    assert command.json("cache")["entries"] == 1
    assert str(folder) in command.text("cache")
    assert command.json("cache", "--clear")["entries"] == 0
    assert list(folder.iterdir()) == [folder / "mine.supple"]


def test_the_environment_names_the_folder_and_the_limit(command, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/shared")
    monkeypatch.setenv("HOME", "/mine")
    for name, expected in [
        ("SUPPLE_CACHE_DIR", "/shared/supple"),
        ("XDG_CACHE_HOME", "/mine/.cache/supple"),
        ("HOME", None),
    ]:
        monkeypatch.delenv(name)
        assert command.json("cache")["folder"] == expected
    assert not hits(Path("encoder.onnx"))
    for text, limit in [("1.5 GiB", 3 << 29), ("20mb", 20 << 20), ("999", 999)]:
        monkeypatch.setenv("SUPPLE_CACHE_LIMIT", text)
        assert command.json("cache")["limit_bytes"] == limit
    monkeypatch.setenv("SUPPLE_CACHE_LIMIT", "lots")
    assert "must be a size" in command.error("cache")
