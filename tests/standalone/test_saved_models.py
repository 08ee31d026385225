"""`Model.save` and `supple.load`."""

import os
import pickle
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest
import supple
from command import PROGRAM
from programs import assert_identical
from toy_models import assert_encodes, decoder, encoder, encoder_feeds, encoder_weights, tokens, transposer

from tests.onnx.support import build, floats, noise


@pytest.fixture(scope="module")
def model():
    return supple.compile(encoder())


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "encoder.supple")
    return tmp_path / "encoder.supple"


def reloaded(model, folder):
    model.save(folder / "model.supple")
    return supple.load(folder / "model.supple")


def test_a_loaded_model_is_the_same_and_compiles_nothing(model, path):
    before = supple.stats()
    copies = [
        supple.load(path, threads=2),
        supple.load(str(path), mmap=False),
        supple.load(path.read_bytes()),
    ]
    for loaded in [*copies, pickle.loads(pickle.dumps(copies[0]))]:
        assert (loaded.inputs, loaded.outputs, loaded.targets) == (model.inputs, model.outputs, model.targets)
        for sizes in [(1, 1), (3, 17), (0, 4)]:
            assert_identical(loaded.run(encoder_feeds(*sizes)), model.run(encoder_feeds(*sizes)))
    assert copies[0].threads == 2
    assert supple.stats() == before
    with pytest.raises(supple.InputError, match=r'"make_embedded".*out of range'):
        copies[0].run(encoder_feeds(1, 1) | {"ids": np.array([[999]])})


def test_the_bytes_depend_only_on_the_model(path, tmp_path):
    supple.compile(encoder()).save(tmp_path / "again")
    supple.load(path).save(tmp_path / "copied")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "copied").read_bytes() == path.read_bytes()


def test_weights_are_mapped_until_the_model_goes(path):
    def is_mapped():
        return str(path) in Path("/proc/self/maps").read_text()

    loaded = supple.load(path, mmap=False)
    assert not is_mapped()
    loaded = supple.load(path)
    outputs = loaded.run(encoder_feeds(2, 3))
    assert is_mapped()
    del loaded
    assert not is_mapped()
    assert_encodes(outputs, encoder_feeds(2, 3))


def test_saving_over_a_file_leaves_its_users_alone(path):
    loaded = supple.load(path)
    loaded.save(path)
    supple.compile(transposer()).save(path)
    assert_encodes(loaded.run(encoder_feeds(2, 3)), encoder_feeds(2, 3))
    assert [spec.name for spec in supple.load(path).inputs] == ["x"]


def test_saving_keeps_links_and_permissions(model, path):
    path.chmod(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    model.save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)


def test_a_save_that_fails_keeps_the_old_file(path, command):
    path.with_name("old").write_text("precious")
    files = set(path.parent.iterdir())
    result = subprocess.run(
        [PROGRAM, "compile", path, "-o", "old"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999)),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (2, 'supple: cannot write "old": File too large\n')
    assert (Path("old").read_text(), set(path.parent.iterdir())) == ("precious", files)


def test_a_state_survives(tmp_path):
    model = supple.compile(decoder(), state="auto")
    loaded = reloaded(model, tmp_path)
    assert loaded.state_inputs == model.state_inputs
    ours, theirs = loaded.new_state(), model.new_state()
    for length in (5, 1, 70):
        assert_identical(
            loaded.run(tokens(2, length), state=ours), model.run(tokens(2, length), state=theirs)
        )


def test_sequences_and_optionals_survive(tmp_path):
    body = """
        parts = SplitToSequence(x) pair = SequenceConstruct(x, x)
        none = Optional<type = float[1]>() y = Neg(x)
    """
    loaded = reloaded(supple.compile(build("float[n] x", body, "parts, pair, none, y")), tmp_path)
    assert list(map(str, loaded.outputs)) == [
        "parts: list[float32[...]]",
        "pair: list[float32[...]]",
        "none: ?[...] | None",
        "y: float32[n]",
    ]
    parts, pair, none, y = loaded(floats(1, 2, 3))
    assert (np.array(parts).tolist(), len(pair), none, y.tolist()) == ([[1], [2], [3]], 2, None, [-1, -2, -3])


def test_any_name_survives(tmp_path):
    names = ('a "b"\n\0*/', "ü\\")
    loaded = reloaded(supple.compile(transposer(shape=("", "n m"), names=names)), tmp_path)
    assert_identical(loaded.run({names[0]: noise(2, 3)}), {names[1]: noise(2, 3).T})


def test_a_list_of_targets_compiles_for_other_machines(tmp_path):
    foreign = supple.compile(encoder(), target=["aarch64"])
    with pytest.raises(supple.DeviceError, match="compiled for aarch64"):
        foreign.run(encoder_feeds(1, 1))
    with pytest.raises(supple.DeviceError, match="compiled for aarch64"):
        reloaded(foreign, tmp_path)
    loaded = reloaded(supple.compile(encoder(), target=["aarch64", "x86-64", "x86-64"]), tmp_path)
    assert loaded.targets == ("aarch64", "x86-64")
    assert_encodes(loaded.run(encoder_feeds(2, 3)), encoder_feeds(2, 3))


def test_damaged_weights_are_found_unless_the_caller_declines(path):
    row = encoder_weights()["table"][-1].tobytes()
    path.write_bytes(path.read_bytes().replace(row, bytes(len(row))))
    with pytest.raises(supple.ModelError, match=r'encoder\.supple" is damaged: its weights'):
        supple.load(path)
    with pytest.raises(supple.ModelError, match="is damaged"):
        supple.load(path, check_weights=False).save(path)


def test_mistakes(model, path, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for error, message, action in [
        (supple.ModelError, "is not a compiled model", lambda: supple.load(encoder().SerializeToString())),
        (supple.ModelError, "open it with supple.load", lambda: supple.compile(path)),
        (supple.ModelError, "No such file", lambda: supple.load(tmp_path / "none")),
        (supple.ModelError, "not a regular file", lambda: supple.load(tmp_path / "pipe")),
        (supple.InputError, "not a regular file", lambda: model.save(tmp_path / "pipe")),
        (supple.InputError, "No such file", lambda: model.save(tmp_path / "none" / "model")),
        (supple.InputError, "cannot write", lambda: model.save("")),
        (supple.InputError, "must be a str or a Path", lambda: model.save(3)),
        (supple.InputError, "must be a str or a Path", lambda: supple.load(None)),
        (supple.InputError, "emit must be", lambda: model.save(path, emit="wheel")),
        (supple.InputError, "threads must be", lambda: supple.load(path, threads=0)),
        (supple.InputError, "at least one target", lambda: supple.compile(encoder(), target=[])),
        (
            supple.UnsupportedError,
            "shapes=",
            lambda: supple.compile(build("float[] x", "y = Neg(x)")).save(path),
        ),
    ]:
        with pytest.raises(error, match=message):
            action()
