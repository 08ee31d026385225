"""`supple.grad`, and the backward pass of kernels in PyTorch."""

import pickle

import numpy as np
import onnx
import pytest
import supple
import torch
from perceptron import batch, initial_weights, perceptron
from toy_models import encoder, from_text

CUBES = (
    "def cubes(x: f64[N], c: f64[]) -> (y: f64[N], n: i64[]) {\n y[i] = c[] * x[i] * x[i] * x[i]\n n[] = N\n}"
)
CONVOLUTION = """def conv(x: f64[C, W], k: f64[F, C, R]) -> (y: f64[F, W - R + 1]) {
  y[f, w] += x[c, w + r] * tanh(k[f, c, r])
}"""
X = np.array([1.0, 2.0, -3.0])


def test_the_signature():
    backward = supple.grad(supple.compile(encoder()), ["weight", "mask"])
    assert [str(spec) for spec in backward.inputs] == [
        "ids: int64[batch, length]",
        "mask: float32[batch, length]",
        "grad_tokens: float32[batch, length, 24]",
        "grad_pooled: float32[batch, 24]",
    ]
    assert list(map(str, backward.outputs)) == [
        "grad_weight: float32[24, 24]",
        "grad_mask: float32[batch, length]",
    ]
    chosen = supple.grad(encoder(), outputs="pooled")
    assert [spec.name for spec in (*chosen.inputs, *chosen.outputs)] == [
        "ids",
        "mask",
        "grad_pooled",
        "grad_mask",
    ]


def test_it_composes():
    first = supple.grad(supple.kernel(CUBES), "x")
    second = supple.grad(first, "x")
    third = supple.grad(second, "x")
    two, ones = np.array(2.0), np.ones(3)
    np.testing.assert_array_equal(first(X, two, ones), 6 * X**2)
    np.testing.assert_array_equal(second(X, two, ones, ones), 12 * X)
    np.testing.assert_array_equal(third(X, two, ones, ones, ones), [12, 12, 12])
    assert [spec.name for spec in third.inputs][2:] == ["grad_y", "grad_grad_x", "grad_grad_x_"]
    # A gradient is linear in its seed, even where that is 0.
    np.testing.assert_array_equal(supple.grad(first, "grad_y")(X, two, 0 * ones, ones), 6 * X**2)


def test_what_has_no_part_has_a_gradient_of_zeros():
    model = from_text("m (float[n] x, float[k] z) => (float[n] y) { y = Floor(x) }")
    gradients = supple.grad(model)(*(np.ones(size, np.float32) for size in (2, 3, 2)))
    assert [each.tolist() for each in gradients] == [[0, 0], [0, 0, 0]]


def test_halves_are_summed_in_float32():
    model = from_text("m (float16[n] x, float16[1] b) => (float16[n] y) { y = Add(x, b) }")
    ones = np.ones(5000, np.float16)
    gradient = supple.grad(model, "b")(ones, ones[:1], ones)
    assert (gradient.dtype, gradient.tolist()) == (np.float16, [5000])


def test_a_size_that_data_decides():
    model = from_text(
        "m (float[n] x) => (float[k] y) { c = Greater(x, zero)  z = Compress(x, c)  y = Mul(z, z) }",
        zero=np.array(0, np.float32),
    )
    backward = supple.grad(model)
    x = np.array([1, -2, 3], np.float32)
    assert backward(x, np.array([10, 100], np.float32)).tolist() == [20, 0, 600]
    with pytest.raises(
        supple.InputError, match=r'gradient of output "y" has the shape \[3\], but .* has \[2\]'
    ):
        backward(x, x)


def test_a_gradient_can_be_saved_and_pickled(tmp_path):
    backward = supple.grad(perceptron(), "b2")
    backward.save(tmp_path / "backward.supple")
    for model in (supple.load(tmp_path / "backward.supple"), pickle.loads(pickle.dumps(backward))):
        assert model(batch(5)[0], np.ones((5, 4), np.float32)).tolist() == [5] * 4
        with pytest.raises(supple.UnsupportedError, match="pass the ONNX model"):
            supple.grad(model)


def test_the_cache_tells_gradients_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("SUPPLE_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("SUPPLE_CACHE_LIMIT")
    hits = supple.stats()["cache_hits"]
    shapes = [supple.grad(perceptron(), name).outputs[0].shape for name in ("w1", "w2", "w1")]
    assert shapes == [initial_weights()[name].shape for name in ("w1", "w2", "w1")]
    assert supple.stats()["cache_hits"] == hits + 1


def test_a_file_that_has_changed_is_not_taken_for_the_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(perceptron(), "model.onnx")
    model = supple.compile("model.onnx")
    monkeypatch.chdir("/")
    assert supple.grad(model).outputs[0].name == "grad_x"
    onnx.save(perceptron(seed=1), tmp_path / "model.onnx")
    for derive in (supple.grad, supple.Trainer):
        with pytest.raises(supple.ModelError, match=r'model.onnx" has changed since it was compiled'):
            derive(model)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"wrt": "wieght"}, supple.InputError, 'no input or weight "wieght"'),
        ({"wrt": "ids"}, supple.InputError, '"ids" is int64, and only floats'),
        ({"wrt": "last"}, supple.Error, "last|axes"),
        ({"wrt": ["mask", "mask"]}, supple.InputError, "named twice"),
        ({"wrt": []}, supple.InputError, "must each have a name"),
        ({"wrt": 3}, supple.InputError, "wrt must be a name"),
        ({"outputs": "y"}, supple.InputError, 'no output "y"'),
        ({"precision": "int8"}, supple.UnsupportedError, "inference alone"),
    ],
)
def test_mistakes(arguments, error, message):
    with pytest.raises(error, match=message):
        supple.grad(encoder(), **arguments)


def test_what_cannot_be_differentiated_is_refused_by_name():
    text = """m (float[n] x, int64 count) => (float[k] y) {
        y = Loop(count, "", x) <body = step (int64 i, bool go, float[k] old) => (bool on, float[j] new) {
            on = Identity(go)
            new = Concat<axis = 0>(old, old)
        }>
    }"""
    with pytest.raises(
        supple.UnsupportedError, match=r'cannot differentiate node "make_y" \(Loop\): what it carries'
    ):
        supple.grad(from_text(text))


def operands():
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(2, 9), (3, 2, 4)]]


def test_a_kernel_in_pytorch_has_first_and_second_derivatives():
    convolve = supple.kernel(CONVOLUTION)
    assert torch.autograd.gradcheck(convolve, operands())
    assert torch.autograd.gradgradcheck(convolve, operands())
    x = torch.tensor(X, requires_grad=True)
    supple.kernel(CUBES)(x, 2.0)[0].sum().backward()
    np.testing.assert_array_equal(x.grad, 6 * X**2)


@pytest.mark.parametrize("backend", ["supple", "aot_eager"])
def test_a_kernels_gradient_inside_torch_compile(backend):
    convolve = supple.kernel(CONVOLUTION)
    weigh = supple.kernel(
        "def weigh(a: f64[M, N], b: f64[M, N]) -> (y: f64[M]) { y[i] += a[i, j] * exp(b[i, j]) }"
    )

    def function(x, k):
        y = convolve(x.sin(), k)
        return (weigh(y, y) + weigh(y, y * 2)).sum()

    options = {"options": {"strict": True}} if backend == "supple" else {}
    compiled = torch.compile(function, backend=backend, fullgraph=True, **options)
    inputs = operands()
    torch.testing.assert_close(*(torch.autograd.grad(each(*inputs), inputs) for each in (compiled, function)))


def test_the_gradient_of_a_singular_matrix_is_its_cofactors():
    matrices = np.float64(
        [
            [[0, 1, 2], [0, 3, 4], [0, 5, 7]],
            [[1, 2, 3], [2, 4, 5], [4, 8, 1]],
            [[1, 2, 4], [2, 4, 8], [1, 2, 4]],
            [[2, 1, 3], [0, 4, 5], [1, 7, 1]],
        ]
    )
    model = from_text("g (double[n, 3, 3] x) => (double[n] y) { y = Det(x) }")
    cofactors = np.cross(np.roll(matrices, -1, 1), np.roll(matrices, -2, 1))
    np.testing.assert_allclose(supple.compile(model)(matrices), np.linalg.det(matrices), atol=1e-12)
    np.testing.assert_allclose(supple.grad(model)(matrices, np.ones(4)), cofactors, atol=1e-12)
