"""Where the command's inputs come from: NumPy's files, or seeded data that suits the model."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from toy_models import DTYPES, from_text, transposer

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_goes_in_and_comes_out(command, dtype):
    array = MATRIX.astype(dtype)
    np.savez("in", x=array)
    command.text("run", command.save(transposer(dtype)), "--input", "in.npz", "-o", "out.npy")
    saved = np.load("out.npy")
    np.testing.assert_array_equal(saved.view(dtype) if dtype == "bfloat16" else saved, array.T, strict=True)


@pytest.mark.parametrize(
    ("array", "version"),
    [
        (np.asfortranarray(MATRIX), (1, 0)),
        (MATRIX.astype(">f4"), (2, 0)),
        (MATRIX[:0], (3, 0)),
        (MATRIX[0], (1, 0)),
        (MATRIX[1, 1, ...], (1, 0)),
    ],
    ids=["column-major", "big-endian", "empty", "vector", "scalar"],
)
def test_every_layout_of_an_npy_file(command, array, version):
    with Path("x.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version)
    model = command.save(transposer(shape=("a", "b")[: array.ndim], names=("x", "größe/0")))
    command.text("run", model, "--input", "x=x.npy", "-o", "out.npz")
    with np.load("out.npz") as archive:
        np.testing.assert_array_equal(archive["größe/0"], array.T.astype(np.float32), strict=True)


def test_one_run_reads_what_another_wrote(command):
    np.save("x", MATRIX)
    command.text("run", command.save(transposer()), "--input", "x=x.npy", "-o", "first.npz")
    with zipfile.ZipFile("first.npz") as archive:
        assert archive.testzip() is None
    command.text("run", command.save(transposer(names=("y", "z"))), "--input", "first.npz", "-o", "z.npy")
    np.testing.assert_array_equal(np.load("z.npy"), MATRIX)


def test_damaged_files_are_errors(command):
    model = command.save(transposer())
    np.save("x", MATRIX)
    np.savez("x", x=MATRIX)
    for path, argument in [(Path("x.npy"), "x=x.npy"), (Path("x.npz"), "x.npz")]:
        whole = path.read_bytes()
        for length in range(0, len(whole), 23):
            path.write_bytes(whole[:length])
            assert path.name in command.error("run", model, "--input", argument)
    Path("x.npz").write_bytes(whole.replace(MATRIX.tobytes(), (MATRIX + 1).tobytes()))
    assert "damaged" in command.error("run", model, "--input", "x.npz")
    np.savez_compressed("x", x=MATRIX)
    assert "compressed" in command.error("run", model, "--input", "x.npz")
    np.save("x", MATRIX.astype(np.complex64))
    assert "c8" in command.error("run", model, "--input", "x=x.npy")


def test_the_seed_decides_the_data(command):
    first, again, other = (command.json("run", "encoder.onnx", "--seed", seed) for seed in "112")
    assert first == again != other


def test_sizes_follow_the_inputs_that_are_given(command):
    np.save("ids", np.zeros((3, 5), np.int64))
    assert command.json("run", "encoder.onnx", "--input", "ids=ids.npy")["inputs"][1]["shape"] == [3, 5]


def test_made_up_integers_suit_their_use(command):
    text = """
    uses (int32[n] words, int64[n] Position_ids, int64[n] attention_mask, int64[n] shifted, int64[n] divisor)
        => (int64[n] looked_up, int64[n] positions, int64[n] mask, int64[n] last, int64[n] quotient) {
        looked_up = Gather(table, words)
        positions = Identity(Position_ids)
        mask = Identity(attention_mask)
        subscript = Add(shifted, six)
        last = Gather(table, subscript)
        quotient = Div(positions, divisor)
    }"""
    model = command.save(from_text(text, table=np.arange(7), six=np.array(6)))
    command.text("run", model, "--dim", "n=200", "-o", "out.npz")
    with np.load("out.npz") as outputs:
        assert set(outputs["looked_up"]) == set(range(7))
        assert outputs["positions"].tolist() == list(range(200))
        assert set(outputs["mask"]) == {1}


MASKED = {
    "multiplied": "y = Mul(keys, mask)",
    "gathered": """
        count = Size(keys)
        positions = Range(zero, count, one)
        y = Gather(mask, positions)""",
}


@pytest.mark.parametrize("use", MASKED)
@pytest.mark.parametrize(
    ("dims", "expected"),
    [
        ([], [16, 16, 32]),
        (["past=9000", "length=1"], [9000, 1, 9001]),
        (["total=20", "length=5"], [15, 5, 20]),
    ],
)
def test_default_sizes_meet_the_requirements(command, use, dims, expected):
    text = f"""
    decoder (float[past] cache, float[length] x, float[total] mask) => (float[all] y) {{
        keys = Concat<axis = 0>(cache, x)
        {MASKED[use]}
    }}"""
    model = command.save(from_text(text, zero=np.array(0), one=np.array(1)))
    report = command.json("run", model, *(f"--dim={dim}" for dim in dims))
    assert [tensor["shape"][0] for tensor in report["inputs"]] == expected
