"""Models that compile for the inputs on the command line."""

import ml_dtypes
import numpy as np

from tests.onnx.support import assert_same, build, floats, integers, noise


def test_axes_that_are_an_input(command):
    model = command.save(build("float[a, b] x, int64[1] axes", "y = ReduceSum<keepdims=0>(x, axes)"))
    np.savez("inputs.npz", x=noise(2, 3), axes=integers(1))
    command.text("run", model, "--input", "inputs.npz", "-o", "y.npy")
    assert_same(np.load("y.npy"), noise(2, 3).sum(1))
    assert command.json("run", model, "--dim", "b=5")["outputs"][0]["shape"] == [5]
    assert command.json("bench", model, "--runs", "1")["runs"] == 1
    assert command.json("explain", model)["outputs"][0]["shape"] == ["b"]


def test_sizes_that_decide_a_rank(command):
    model = command.save(build("float[a, b] x", "y = Squeeze(x)"))
    assert command.json("run", model, "--dim", "a=3", "--dim", "b=1")["outputs"][0]["shape"] == [3]
    assert 'unknown size "c"' in command.error("run", model, "--dim", "c=1")


def test_an_undeclared_rank(command):
    model = command.save(build("float[] x", "y = Transpose(x)"))
    np.save("x.npy", noise(2, 3))
    assert command.json("run", model, "--input", "x=x.npy")["outputs"][0]["shape"] == [3, 2]
    assert "no declared rank" in command.error("run", model)


def test_sequences_and_optionals(command):
    body = "y = SequenceInsert(s, x) z = Identity(p)"
    model = command.save(build("seq(float[]) s, float[1] x, optional(float[1]) p", body, "y, z"))
    np.savez("inputs.npz", **{"s[0]": noise(2, 2), "x": floats(7)})
    command.text("run", model, "--input", "inputs.npz", "-o", "outputs.npz")
    with np.load("outputs.npz") as outputs:
        assert list(outputs) == ["y[0]", "y[1]"]
        assert_same(outputs["y[0]"], noise(2, 2))


def test_coded_types(command):
    model = command.save(build("float8e5m2[a] x", "y = Cast<to=1>(x) z = Cast<to=22>(y)", "y, z"))
    np.save("x.npy", np.array([1, -2], ml_dtypes.float8_e5m2))
    command.text("run", model, "--input", "x=x.npy", "-o", "outputs.npz")
    with np.load("outputs.npz") as outputs:
        assert outputs["y"].tolist() == outputs["z"].view(ml_dtypes.int4).tolist() == [1, -2]
