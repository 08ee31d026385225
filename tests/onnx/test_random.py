"""Random operators. Every test has a seed, or a chance of failing that is beyond any run."""

import numpy as np
import pytest
import supple

from tests.onnx.support import build, floats, noise

COUNT = 100_000


def draws(inputs, body, *feeds, **options):
    compiled = supple.compile(build(inputs, body, **options))
    return [compiled.run(feed)["y"] for feed in feeds]


def test_the_generator_is_threefry():
    # The published answer for a key and a counter of 0 is (0x6b200159, 0x99ba4efe).
    (y,) = draws("", "y = RandomUniform<shape=[1], dtype=11, seed=0.0>()", {})
    assert y[0] == (0x99BA4EFE_6B200159 >> 11) / 2**53


@pytest.mark.parametrize("dtype", [1, 10, 11, 16])
def test_uniform_numbers_are_even_and_below_one(dtype):
    (y,) = draws("", f"y = RandomUniform<shape=[{COUNT}], dtype={dtype}, seed=1.0>()", {})
    y = y.astype(float)
    assert y.min() >= 0
    assert y.max() < 1
    np.testing.assert_allclose(np.histogram(y, 16, (0, 1))[0], COUNT / 16, rtol=0.05)
    assert abs(np.corrcoef(y[1:], y[:-1])[0, 1]) < 0.015


@pytest.mark.parametrize("dtype", [1, 10, 11])
def test_normal_numbers(dtype):
    body = f"y = RandomNormalLike<mean=3.0, scale=2.0, dtype={dtype}, seed=2.0>(x)"
    feeds = [{"x": np.zeros(shape, np.int32)} for shape in [(4, COUNT // 4), (0, 3), (1, 1)]]
    y, empty, single = draws("int32[a, b] x", body, *feeds)
    assert (empty.shape, single.shape) == ((0, 3), (1, 1))
    quantiles = np.quantile(y.astype(float), [0.02275, 0.15866, 0.5, 0.84134, 0.97725])
    np.testing.assert_allclose(quantiles, [-1, 1, 3, 5, 7], atol=0.06)


def test_a_seed_repeats_the_series_and_not_the_numbers():
    def series(seed):
        return np.array(draws("", f"y = RandomUniform<shape=[9], low=5.0, high=7.0{seed}>()", {}, {}))

    first = series(", seed=3.0")
    assert (np.abs(first - 6) <= 1).all()
    assert (first[0] != first[1]).any()
    assert (first == series(", seed=3.0")).all()
    assert (first != series(", seed=4.0")).any()
    assert (series("") != series("")).any()


def test_equal_nodes_draw_their_own_numbers():
    body = "a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b)"
    assert draws("float[n] x", body, {"x": noise(9)})[0].any()


def test_bernoulli():
    chances = np.tile(floats(0, 0.25, 1), (COUNT, 1))
    (y,) = draws("float[a, 3] x", "y = Bernoulli<dtype=9, seed=5.0>(x)", {"x": chances})
    assert y.dtype == bool
    np.testing.assert_allclose(y.mean(0), chances[0], rtol=0.02)


def test_multinomial():
    logits = floats([-np.inf, 100, 100 + np.log(3), -np.inf], [0, 0, 0, 0])
    (y,) = draws("float[a, b] x", f"y = Multinomial<sample_size={COUNT}, seed=6.0>(x)", {"x": logits})
    assert y.dtype == np.int32
    shares = [np.bincount(row, minlength=4) / COUNT for row in y]
    np.testing.assert_allclose(shares, [[0, 0.25, 0.75, 0], [0.25] * 4], rtol=0.02)


def test_dropout_follows_its_inputs():
    inputs = "float[a] x, float ratio, bool trains"
    compiled = supple.compile(build(inputs, "y, mask = Dropout<seed=7>(x, ratio, trains)", "y, mask"))
    x = noise(COUNT)
    for ratio, trains in [(0.25, True), (0, True), (0.25, False)]:
        y, mask = compiled.run(
            {"x": x, "ratio": np.array(ratio, np.float32), "trains": np.array(trains)}
        ).values()
        kept = 1 - ratio * trains
        assert mask.mean() == pytest.approx(kept, abs=0.02 * ratio * trains)
        np.testing.assert_allclose(y, x * mask / kept, rtol=1e-6)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = RandomNormal<shape=[2, -1]>()", "negative size"),
        ("y = RandomUniformLike<dtype=6>(x)", "must be floats"),
        ("y = Multinomial(x)", "no classes"),
    ],
)
def test_bad_nodes(body, message):
    with pytest.raises(supple.ModelError, match=message):
        supple.compile(build("float[2, 0] x", body))
