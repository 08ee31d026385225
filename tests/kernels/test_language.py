"""What the kernel language means, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
import supple

from benchmarks.kernel_cases import CASES, make_inputs, plain_call

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((5, 37)).astype(np.float32)


def on_x(body, output="f32[M, N]"):
    return supple.kernel(f"def f(x: f32[M, N]) -> (y: {output}) {{\n{body}\n}}")(X)


SMALL_SIZES = {"conv2d": (2, 3, 9, 21, 5, 3, 2), "grouped": (2, 3, 2, 9, 21, 5, 3, 2)}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.key)
def test_the_examples_equal_their_plain_loops(case):
    model = supple.kernel(case.path)
    sizes = SMALL_SIZES.get(case.key) or (67, 131, 9, 19)[: len(case.sizes[0])]
    inputs = make_inputs(model, sizes)
    result = model(*inputs)
    np.testing.assert_allclose(result, plain_call(case, inputs, result, sizes, 1)(), rtol=1e-4, atol=1e-4)


ROWS, COLUMNS = np.indices(X.shape)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y[i, j] = x[i, j] * (1 / N) + j / 2", X / 37 + COLUMNS / 2),
        ("y[i, j] = x[i / 2, j / 2] + 0 * x[i, j]", X[ROWS // 2, COLUMNS // 2]),
        ("y[i, j] = select(j > 0, x[i, j - 1], -1)", np.pad(X[:, :-1], [(0, 0), (1, 0)], constant_values=-1)),
        (
            "y[i, j] = select(j != 0 && x[i, j - 1] >= 0, 1, 0.5)",
            np.where((COLUMNS > 0) & (np.roll(X, 1, 1) >= 0), 1, 0.5),
        ),
        (
            "y[i, j] = sigmoid(x[i, j]) + relu(x[i, j]) + pow(x[i, j], 2)",
            1 / (1 + np.exp(-X)) + X.clip(0) + X * X,
        ),
        ("c += select(x[i, j] > 0, 1, 0)\ny[i, j] = f32(c / N)", np.full(X.shape, (X > 0).sum() / 37)),
        (
            "y[i, j] = f32(x[i, j] > 0 && j > 0 && x[i, j - 1] > 0)",
            (X > 0) & (COLUMNS > 0) & (np.roll(X, 1, 1) > 0),
        ),
        ("top max= x[i, j]\ny[i, j] = x[i, j] - top", X - X.max()),
        (
            "count[i] += select(x[i, j] > 0, 1, 0)\ny[i, j] = x[i, j] / count[i]",
            X / (X > 0).sum(1, keepdims=True),
        ),
        ("y[i, j] = x[i, j]\ny[i, j] = 0 where j in 1..N step 2", np.where(COLUMNS % 2, 0, X)),
        ("y[i, j] = x[i, j]\ny[i, j] = y[i, N - 1 - j]", X[:, ::-1]),
        (
            "y[i, j] = 7\ny[i, j] += x[i, j + r] where j in 0..N - 1",
            np.c_[X[:, :-1] + X[:, 1:], np.full(5, 7)],
        ),
        (
            "for j in 0..N {\nh[i, j] = select(j > 0, h[i, j - 1], 0) + x[i, j]\n}\ny[i, j] = h[i, j]",
            X.cumsum(1),
        ),
        ("for i in 0..M {\ns = 0\nfor j in 0..N {\ns = s + x[i, j]\ny[i, j] = s\n}\n}", X.cumsum(1)),
        ("flat[i * N + j] = x[i, j]\ny[i, j] = flat[j * M + i]", X.reshape(37, 5).T),
    ],
)
def test_statements(body, expected):
    np.testing.assert_allclose(on_x(body), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "dtype", ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64"]
)
def test_every_type(dtype):
    model = supple.kernel(f"""
        def f(x: {dtype}[T, N]) -> (h: {dtype}[T, N], top: {dtype}[N], any: bool[N]) {{
          for t in 0..T {{ h[t, n] = select(t > 0, h[t - 1, n], 1) + x[t, n] * 2 }}
          top[n] max= x[t, n]
          any[n] max= x[t, n] == 3
        }}""")
    whole = RANDOM.integers(0, 4, (5, 37))
    h, top, found = model(whole.astype(model.inputs[0].dtype))
    assert h.dtype == model.inputs[0].dtype
    np.testing.assert_array_equal(h.astype(int), 1 + 2 * whole.cumsum(0))
    np.testing.assert_array_equal(top.astype(int), whole.max(0))
    np.testing.assert_array_equal(found, (whole == 3).any(0))


@pytest.mark.parametrize("schedule", ["", "schedule { tile i by 8 into io, ii }"])
@pytest.mark.parametrize("statement", ["y[0] += x[i]", "y[0] = 0\ny[i32(x[i]) - 1] += x[i]"])
def test_halves_accumulate_in_float32(statement, schedule):
    model = supple.kernel(f"def f(x: bf16[N]) -> (y: bf16[1]) {{\n{statement}\n}}\n{schedule}")
    assert model(np.ones(1024, ml_dtypes.bfloat16))[0] == 1024


def test_a_size_beyond_a_half_does_not_overflow():
    mean = supple.kernel("def f(x: f16[N]) -> (y: f16) { y += x[i] / N }")
    assert mean(np.full(1 << 17, 8, np.float16)) == 8


def test_a_test_of_data_protects_a_gather():
    model = supple.kernel("def f(x: f32[N], p: i64[N]) -> (y: bool[N]) { y[i] = p[i] >= 0 && x[p[i]] > 0 }")
    assert model(np.float32([1, -1, 1]), np.array([-1, 0, 1])).tolist() == [False, True, False]


def test_scalars_may_be_numbers():
    model = supple.kernel("def f(x: f32[N], a: f32, n: u8) -> (y: f32[N]) { y[i] = a * x[i] + f32(n) }")
    np.testing.assert_array_equal(model(X[0], 0.5, 2), X[0] * 0.5 + 2)
    for bad in (0.5, 300):
        with pytest.raises(supple.InputError, match='"n"'):
            model(X[0], 1, bad)


def test_gathers_and_scatters():
    model = supple.kernel("""
        def f(table: f32[V, D], at: i32[N], w: f32[D, K]) -> (y: f32[N, K], sums: f32[V, D]) {
          y[n, k] += table[at[n], d] * w[d, k]
          sums[v, d] = -1
          sums[at[n], d] += table[at[n], d]
        }""")
    at = np.array([3, 0, 3, 3, 1], np.int32)
    y, sums = model(X, at, X.T)
    np.testing.assert_allclose(y, X[at] @ X.T, rtol=1e-4, atol=1e-5)
    counts = np.bincount(at, minlength=5)[:, None]
    np.testing.assert_allclose(sums, np.where(counts, X * counts, -1), rtol=1e-6)
    for bad in (5, -1):
        with pytest.raises(
            supple.InputError, match=f'line 3, column 22: the index {bad} .* "table", whose size is 5'
        ):
            model(X, np.array([0, bad], np.int32), X.T)


@pytest.mark.parametrize("divisor", [3, 5, 7, 9, 25, 1023])
def test_division_by_a_constant_is_correctly_rounded(divisor):
    bits = RANDOM.integers(0, 2**32, 1 << 20, np.uint32)
    x = (
        np.concatenate([bits, bits >> 8, bits >> 20, [0, 1 << 31, 0x7F800000, 0xFF800000, 0x7F7FFFFF]])
        .astype(np.uint32)
        .view(np.float32)
    )
    x = x[~np.isnan(x)]
    y = supple.kernel(f"def f(x: f32[N]) -> (y: f32[N]) {{ y[i] = x[i] / {divisor} }}")(x)
    np.testing.assert_array_equal(y.view(np.uint32), (x / np.float32(divisor)).view(np.uint32))


TEXT = """def f(x: f32[N],
      w: f32[N]) -> (y: f32[N]) {  # a comment

  # another
  y[i] = x[i] * w[i]
}
"""


@pytest.mark.parametrize(
    "variant",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace(" ", "\t"),
        "\ufeff" + TEXT,
        "# \u8aac\u660e \U0001f600\n" + TEXT.replace("comment", "caf\u00e9 \u2211 \u2028 \u0085"),
        TEXT.rstrip(),
    ],
)
def test_how_the_text_is_written_changes_nothing(variant, command):
    explanations = []
    for text in (TEXT, variant):
        (command.folder / "f.sk").write_bytes(text.encode())
        explanations.append(command.text("explain", "f.sk"))
    assert explanations[0] == explanations[1]
    np.testing.assert_array_equal(supple.kernel(variant)(X[0], X[1]), X[0] * X[1])
