"""Each mistake in a kernel is named, at its place."""

import numpy as np
import pytest
import supple


def kernel(body, **options):
    return supple.kernel(f"def f(x: f32[N], at: i64[M]) -> (y: f32[N]) {{\n{body}\n}}", **options)


@pytest.mark.parametrize(
    ("body", "line", "column", "cause"),
    [
        ("y[i] = x[i + 1]", 2, 8, "x[1] is out of bounds for the shape [1] when N = 1"),
        ("y[i] = x[i - 1]", 2, 8, "x[-1] is out of bounds"),
        ("y[i] = x[i] where i in 0..N + 1", 2, 8, "x[1] is out of bounds"),
        ("y[i] = select(i > 5, x[i + 1], 0)", 2, 22, "x[7] is out of bounds for the shape [7] when N = 7"),
        ("y[2 * i] = x[i]", 2, 1, "y[2] is out of bounds for the shape [2] when N = 2"),
        ("y[i] = x[i] where i in 1..N", 2, 1, "y[0] is never written"),
        ("y[i] = y[i] + x[i]", 2, 8, "y[0] is read before it is written"),
        ("for t in 0..N {\ny[t] = y[N - 1] + x[t]\n}", 3, 8, "y[0] is read before it is written"),
        ("y[i] = t[i]", 2, 8, 'unknown tensor "t"'),
        ("y[i] = x[i] + x[j]", 2, 17, '"j" is only on the right'),
        ("y[i] = x[i] * eps", 2, 15, '"eps" is not a size'),
        ("y[i] += x[i / (k + 1)]", 2, 16, "where k in"),
        ("y[(i + j) / 2] = x[i] * x[j]", 2, 1, "is written twice"),
        ("y[at[m]] = 1", 2, 1, "needs a reduction"),
        ("y[i] = x[i] + at[0]", 2, 13, "cannot mix f32 and i64"),
        ("y[i] = at[0]", 2, 1, '"y" holds f32, not i64'),
        ("y[i] = f32(at[0] * 0.5)", 2, 18, "a fraction meets i64"),
        ("y[i] = f32(u8(at[0]) + 300)", 2, 22, "300 is no value of u8"),
        ("y[i] = x[x[i]]", 2, 10, "a subscript must be an integer"),
        ("y[i] = soft(x[i])", 2, 8, 'unknown function "soft"'),
        ("y[i] = exp(x[i], 2)", 2, 8, "exp takes 1 argument, not 2"),
        ("y[i] = (x[i]", 2, 8, "never closed"),
        ("y[i] -= x[i]", 2, 6, "expected =, +="),
        ("x[i] = 1", 2, 1, "cannot write to the input"),
        ("for t in 0..N step 0 {\n}", 2, 20, "a step must be"),
        ("for t in 0..at[0] {\n}", 2, 13, "a range takes only"),
        ("y[i] = x[i / 0]", 2, 12, "a divisor must be positive"),
        ("y[i] = " + "(" * 300 + "1" + ")" * 300, 2, 208, "nest too deeply"),
    ],
)
def test_at_compile_time(body, line, column, cause):
    with pytest.raises(supple.ModelError) as caught:
        kernel(body)
    message, source, caret = str(caught.value).split("\n")
    assert f"line {line}, column {column}: " in message
    assert cause in message
    assert source[len(caret) - 1] == body.split("\n")[line - 2][column - 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", 'expected "def"'),
        ("def f(x: f32[N + 1]) -> (y: f32[N]) { y[i] = 0 }", '"N" must stand alone'),
        ("def f(x: f32[N]) -> (y: f32[N - 1]) { y[i] = x[i] }", "state its range with `where`"),
        ("def f(x: f32[N]) -> (y: f32[N], z: f32[N]) { y[i] = x[i] }", r"z\[0\] is never written"),
        ("def f(x: f32[N]) -> (y: f32[N]) { y[i] = x[i]" + " + x[i]" * 5000 + " }", "too long"),
    ],
)
def test_in_the_whole(text, cause):
    with pytest.raises(supple.ModelError, match=cause):
        supple.kernel(text)


@pytest.mark.parametrize(
    ("body", "good", "bad", "cause"),
    [
        (
            "y[i] = x[i] + x[3]",
            (0, []),
            (3, []),
            'line 2, column 15: "x" is read out of bounds .* N = 3, M = 0',
        ),
        ("y[i] = x[i] + f32(at[i])", (1, [0]), (2, [0]), '"i" runs over 2 in axis 0 of "y", but over 1'),
        (
            "y[2 * i + r] = x[i] where i in 0..N / 2, r in 0..2",
            (4, []),
            (5, []),
            'of "y" is never written when N = 5',
        ),
        ("y[i] = x[i * i]", (2, []), (3, []), "the index 4 is out of bounds"),
        ("y[at[m]] += 1", (2, [1, 0, 1]), (3, [2, 0]), 'element 1 of "y" is never written'),
        (
            "t[i] = x[i] where i in 1..N\ny[i] = t[at[0]]",
            (3, [1]),
            (3, [0]),
            'element 0 of "t" is read before',
        ),
        ("y[i] = x[i / M]", (0, []), (2, []), "the divisor is 0"),
        ("y[i] = f32(7 / at[0])", (1, [2]), (1, [0]), "division by zero"),
    ],
)
def test_at_run_time(body, good, bad, cause):
    model = kernel(body)
    assert model(np.ones(good[0], np.float32), np.array(good[1], np.int64)).shape == (good[0],)
    with pytest.raises(supple.InputError, match=cause):
        model(np.ones(bad[0], np.float32), np.array(bad[1], np.int64))


def test_a_negative_size():
    model = supple.kernel("def f(x: f32[N]) -> (y: f32[N - 2]) { y[i] = x[i + 2] }")
    assert model(np.ones(2, np.float32)).shape == (0,)
    with pytest.raises(supple.InputError, match="N - 2, which is negative: -1"):
        model(np.ones(1, np.float32))


def test_a_bound_on_a_size_makes_a_read_safe():
    text = "def f(x: f32[N], w: f32[4]) -> (y: f32[N]) { y[i] = x[i] * w[i] where i in 0..N }"
    with pytest.raises(supple.ModelError, match=r"w\[4\] is out of bounds for the shape \[4\] when N = 5"):
        supple.kernel(text)
    for model in (supple.kernel(text, shapes={"x": "N<=4"}), supple.kernel("size N <= 4\n" + text)):
        assert model(np.ones(3, np.float32), np.arange(4, dtype=np.float32)).tolist() == [0, 1, 2]
        with pytest.raises(supple.InputError):
            model(np.ones(5, np.float32), np.ones(4, np.float32))


SWEEP = """def f(x: f32[N, N]) -> (a: f32[N, N]) {
  a[p, q] = x[p, q]
  for i in 1..N {
    for j in 0..N - 1 {
      a[i, j] = a[i - 1, j + 1] + 1
    }
  }
  s[k] += x[k, r]
}
"""


@pytest.mark.parametrize(
    ("directive", "cause"),
    [
        (
            "reorder j, i",
            r'line 5 writes a\[1, 1\] before line 5 reads a\[1, 1\], but the loop "j" would run',
        ),
        ("parallel i", r'breaks a dependence: line 5 writes a\[1, 1\] .* "i" would run them at once'),
        ("parallel r", "dependence between the steps of the reduction"),
        ("vectorize i", "must be the innermost loop"),
        ("unroll j", "needs a constant range"),
        ("tile z by 4 into a, b", 'no statement has a loop "z"'),
        ("tile j by 0 into a, b", "size must be from 1"),
        ("fuse i, j", "expected one of tile, reorder"),
    ],
)
def test_a_schedule_that_is_refused(directive, cause):
    with pytest.raises(supple.ModelError, match=f"line 11, column .*{cause}"):
        supple.kernel(f"{SWEEP}schedule {{\n{directive}\n}}")
