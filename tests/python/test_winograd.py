import numpy as np
import pytest
import supple
from numpy.lib.stride_tricks import sliding_window_view
from toy_models import from_text

CHANNELS = 48
WEIGHT = np.random.default_rng(0).standard_normal((CHANNELS, CHANNELS, 3, 3), np.float32)


def convolution():
    text = f"""
    convolution (float[batch, {CHANNELS}, height, width] x) => (float[batch, {CHANNELS}, height, width] y) {{
        y = Conv<pads = [1, 1, 1, 1]>(x, weight)
    }}"""
    return from_text(text, weight=WEIGHT)


def convolve(x):
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (1, 1), (1, 1)])
    return np.einsum("bchwij,fcij->bfhw", sliding_window_view(padded, (3, 3), (2, 3)), WEIGHT)


def image(*sizes):
    return np.random.default_rng(1).standard_normal((sizes[0], CHANNELS, *sizes[1:]), np.float32)


@pytest.mark.parametrize("winograd", [True, False])
def test_both_methods_are_accurate_at_any_size(winograd):
    model = supple.compile(convolution(), winograd=winograd)
    for sizes in [(1, 1, 1), (2, 3, 9), (1, 8, 8), (3, 13, 6)]:
        expected = convolve(image(*sizes))
        np.testing.assert_allclose(model(image(*sizes)), expected, 0, 1e-5 * np.abs(expected).max())


def test_without_winograd_a_nan_reaches_only_its_windows():
    x = image(1, 12, 12)
    x[0, 5, 6, 6] = np.nan
    reached = np.isnan(convolve(x))
    np.testing.assert_array_equal(np.isnan(supple.compile(convolution(), winograd=False)(x)), reached)
    assert np.isnan(supple.compile(convolution())(x))[reached].all()
