"""Compares a framework's results with Supple's."""

import numpy as np

# By the bytes in an element. Each is relative, and absolute in units of the largest magnitude.
_TOLERANCES = {2: 2e-2, 4: 2e-5, 8: 1e-11}


def assert_same(actual, expected, scale=1):
    """Both are flat lists of arrays."""
    assert len(actual) == len(expected)
    for own, other in zip(map(np.asarray, actual), map(np.asarray, expected), strict=True):
        assert (own.dtype, own.shape) == (other.dtype, other.shape)
        if "float" not in own.dtype.name and own.dtype.kind != "c":
            np.testing.assert_array_equal(own, other)
            continue
        tolerance = _TOLERANCES[own.real.dtype.itemsize] * scale
        own, other = (
            one.astype(np.complex128 if one.dtype.kind == "c" else np.float64) for one in (own, other)
        )
        largest = np.abs(other[np.isfinite(other)]).max(initial=0)
        np.testing.assert_allclose(own, other, rtol=tolerance, atol=tolerance * largest / 10)


def make_inputs(specs, sizes, seed=0):
    """Each spec is a kind and a shape, as in "f n,3".

    The kinds: f is normal, p positive, u within (-1, 1), s has NaN, infinities, zeros and ties, d is float64,
    h float16, i is int32 within 9 of 0, k an index below 3, and b bool.
    """
    random = np.random.default_rng(seed)
    arrays = []
    for spec in specs:
        kind, _, text = spec.partition(" ")
        shape = [int(sizes.get(size, size)) for size in text.split(",") if size]
        normal = random.standard_normal(shape) * 2
        special = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 1.5, 3.0]
        arrays.append(
            np.asarray(
                {
                    "f": np.float32(normal),
                    "p": np.float32(np.abs(normal) + 0.1),
                    "u": np.float32(np.tanh(normal / 2)),
                    "s": np.float32(random.choice(special, shape)),
                    "d": normal,
                    "h": np.float16(normal),
                    "i": np.int32(random.integers(-9, 10, shape)),
                    "k": np.int32(random.integers(0, 3, shape)),
                    "b": normal > 0,
                }[kind]
            )
        )
    return arrays
