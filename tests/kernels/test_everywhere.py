"""One kernel in NumPy, PyTorch, ONNX and on the command line, and what `explain` says of it."""

import pickle
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
import supple
import torch

EXAMPLES = Path(__file__).parents[2] / "examples" / "kernels"
RANDOM = np.random.default_rng(0)
X, KEEP = RANDOM.standard_normal((7, 19), np.float32), RANDOM.random(19, np.float32)


def suffix_sums(x, keep):
    h = np.array(x)
    for t in range(len(h) - 2, -1, -1):
        h[t] += keep * h[t + 1]
    return h


@pytest.fixture(scope="module")
def sums():
    return supple.kernel(EXAMPLES / "suffix_sums.sk")


def test_on_tensors(sums):
    result = sums(torch.from_numpy(X), torch.from_numpy(KEEP))
    assert isinstance(result, torch.Tensor)
    np.testing.assert_array_equal(result, suffix_sums(X, KEEP))
    with pytest.raises(supple.InputError, match="only tensors and arrays"):
        sums(torch.from_numpy(X), None)
    halves = supple.kernel("def f(x: bf16[N]) -> (y: bf16[N]) { y[i] = x[i] * 2 }")
    assert torch.equal(halves(torch.ones(3, dtype=torch.bfloat16)), torch.full([3], 2, dtype=torch.bfloat16))


@pytest.mark.parametrize("backend", ["supple", "aot_eager"])
def test_inside_torch_compile(sums, backend):
    blur = supple.kernel(EXAMPLES / "blur.sk")

    def function(x, keep):
        return blur(sums(x * 2, keep)).relu()

    options = {"options": {"strict": True}} if backend == "supple" else {}
    compiled = torch.compile(function, backend=backend, fullgraph=True, dynamic=True, **options)
    counts = []
    for rows in (7, 5):
        x, keep = torch.from_numpy(X[:rows].copy()), torch.from_numpy(KEEP)
        torch.testing.assert_close(compiled(x, keep), function(x, keep))
        counts.append(supple.stats()["compilations"])
    assert counts[0] == counts[1]


def test_as_an_onnx_operator_that_fuses(command):
    norm = supple.kernel(EXAMPLES / "rms_norm.sk")
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 20, "supple" : 1]>
        g (float[rows, 19] x, float[19] w) => (float[rows, 19] y) { a = Neg(x)  y = Relu(b) }""")
    model.graph.node.insert(1, norm.onnx_node(["a", "w"], ["b"]))
    onnx.checker.check_model(model)
    np.testing.assert_allclose(supple.compile(model)(X, KEEP), norm(-X, KEEP).clip(0), rtol=1e-6)
    assert len(command.json("explain", command.save(model))["groups"]) == 1


def test_standalone(sums, command):
    np.savez("inputs.npz", x=X, keep=KEEP)
    command.text("compile", str(EXAMPLES / "suffix_sums.sk"), "-o", "sums", "--emit", "executable")
    subprocess.run(["./sums", "--input", "inputs.npz", "-o", "out.npz"], check=True, capture_output=True)
    sums.save("sums.supple")
    for result in (
        np.load("out.npz")["h"],
        supple.load("sums.supple")(X, KEEP),
        pickle.loads(pickle.dumps(sums))(X, KEEP),
    ):
        np.testing.assert_array_equal(result, suffix_sums(X, KEEP))


def test_the_command_shows_a_mistake(command):
    Path("bad.txt").write_text("def f(x: f32[N]) -> (y: f32[N]) {\n  y[i] = x[i + 1]\n}\n")
    assert "when N = 1\n    y[i] = x[i + 1]\n           ^" in command.error("run", "bad.txt")


def test_what_explain_prints_of_a_model_is_a_kernel_that_compiles(command):
    softmax = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 20]> g (float[m, n] x) => (float[m, n] y) { y = Softmax(x) }""")
    (group,) = command.json("explain", command.save(softmax))["groups"]
    assert group["text"] in command.text("explain", "model.onnx")
    np.testing.assert_array_equal(supple.kernel(group["text"])(X), supple.compile(softmax)(X))


def notes_of(command, path):
    return " ".join(
        note for group in command.json("explain", str(path))["groups"] for note in group["schedule"]
    )


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("heat2d", "tiled along t, 2 * t + i, 2 * t + j, as a wavefront"),
        ("edit_distance", "tiled along i, j, as a wavefront"),
        ("suffix_sums", "parallel along n; 2 nests fused"),
        ("blur", "fused through a window of 3 rows"),
    ],
)
def test_explain_names_the_schedule(command, name, note):
    assert note in notes_of(command, EXAMPLES / f"{name}.sk")


def test_past_the_quota_the_schedule_is_plain_and_right(command):
    lines = [
        f"a[i + {k % 5}, j] = a[j + {k % 3}, i + {k % 4}] - a[i + 1, j + {k % 5}] + t" for k in range(24)
    ]
    loops = ["for t in 0..2 { for i in 0..N - 4 { for j in 0..N - 4 {", *lines, "} } }"]
    text = "\n".join(["def f(x: i32[N, N]) -> (a: i32[N, N]) {", "a[p, q] = x[p, q]", *loops, "}"])
    Path("long.sk").write_text(text)
    assert "the plain schedule, since isl ran past its quota" in notes_of(command, "long.sk")
    x = RANDOM.integers(0, 9, (9, 9), np.int32)
    a = x.copy()
    with np.errstate(over="ignore"):
        for t, i, j, k in np.ndindex(2, 5, 5, 24):
            a[i + k % 5, j] = a[j + k % 3, i + k % 4] - a[i + 1, j + k % 5] + t
    np.testing.assert_array_equal(supple.kernel(text)(x), a)


def test_a_convolution_fuses_with_the_one_that_reads_its_windows(command):
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 20]>
        g (float[n, 8, h, w] x) => (float[n, 32, a, b] y) {
          wide = Conv(x, expand)
          active = Relu(wide)
          y = Conv<group = 32, strides = [2, 2], pads = [1, 1, 1, 1]>(active, each)
        }""")
    for name, shape in [("expand", (32, 8, 1, 1)), ("each", (32, 1, 3, 3))]:
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(RANDOM.standard_normal(shape, np.float32), name)
        )
    assert "fused through a window" in notes_of(command, command.save(model))
    fused, apart = supple.compile(model), supple.compile(model, fuse_windows=False)
    for shape in [(1, 8, 1, 1), (2, 8, 5, 3), (0, 8, 4, 4), (1, 8, 131, 97)]:
        x = RANDOM.standard_normal(shape, np.float32)
        np.testing.assert_array_equal(fused(x), apart(x))
