"""Fourier transforms against NumPy's, and windows and mel filters."""

import numpy as np
import pytest
import supple

from tests.onnx.support import build, compare, compare_at, floats, noise


def as_complex(x):
    return x[..., 0].astype(float) + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def as_parts(z, dtype=np.float32):
    return np.stack([z.real, z.imag], -1).astype(dtype)


# One product; two factors, alike or one of them 16; three; a long factor; a large prime; a dynamic length.
@pytest.mark.parametrize("length", [1, 12, 360, 400, 8192, 502, 1009, "b"])
def test_every_way_to_split_a_length(length):
    model = build(f"float[a, {length}, 2] x", "y = DFT(x)")
    sizes = [(2, 7), (0, 3), (1, 1), (1, 2), (3, 108), (2, 256), (1, 5000)] if length == "b" else [(3,), (0,)]
    compare_at(model, sizes, lambda x: as_parts(np.fft.fft(as_complex(x))), atol=2e-4)


@pytest.mark.parametrize("length", [65, 66, 255, 256])
@pytest.mark.parametrize(("inverse", "transform"), [(0, np.fft.fft), (1, np.fft.ifft)])
def test_a_real_signal_is_folded_at_odd_and_even_lengths(length, inverse, transform):
    model = build(f"float[a, {length}, 1] x", f"y = DFT<inverse={inverse}>(x)")
    compare_at(model, [(3,), (0,)], lambda x: as_parts(transform(as_complex(x))), atol=1e-4)


def test_a_long_transform_is_not_quadratic():
    model = build("double[1, 200003, 1] x", "y = DFT<onesided=1>(x)")
    compare_at(model, [()], lambda x: as_parts(np.fft.rfft(x[..., 0]), np.float64), rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("attributes", "parts", "transform"),
    [
        ("onesided=1", 1, lambda z, n: as_parts(np.fft.rfft(z.real, n, 0))),
        ("inverse=1", 2, lambda z, n: as_parts(np.fft.ifft(z, n, 0))),
        ("inverse=1, onesided=1", 2, lambda z, n: np.fft.irfft(z, n, 0)[..., None].astype(np.float32)),
    ],
)
def test_a_stated_length_cuts_or_pads(attributes, parts, transform):
    model = build(f"float[a, 3, {parts}] x, int64 n", f"y = DFT<axis=0, {attributes}>(x, n)", opset=17)
    feeds = [{"x": noise(6, 3, parts), "n": np.array(n)} for n in (1, 4, 5, 6, 10, 15, 16)]
    compare(model, feeds, lambda x, n: transform(as_complex(x), int(n)))


def test_whether_the_signal_is_complex_may_be_dynamic():
    model = build("float16[2, 5, a] x", "y = DFT(x)")
    compare_at(model, [(1,), (2,)], lambda x: as_parts(np.fft.fft(as_complex(x)), np.float16), rtol=2e-3)


@pytest.mark.parametrize("length", [16, 400])
def test_short_time_transform(length):
    model = build("float[a, b, 1] x", "y = STFT(x, step, window)", step=np.array(7), window=noise(length))

    def oracle(x):
        frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], length, 1)[:, ::7]
        return as_parts(np.fft.rfft(frames * noise(length)))

    compare_at(model, [(1, length), (2, length + 6), (3, 999)], oracle, atol=1e-4)
    with pytest.raises(supple.InputError, match="does not fit in 9 samples"):
        supple.compile(model).run({"x": noise(1, 9, 1)})


@pytest.mark.parametrize("periodic", [0, 1])
@pytest.mark.parametrize("name", ["Hann", "Hamming", "Blackman"])
def test_windows(name, periodic):
    model = build("int64 n", f"y = {name}Window<periodic={periodic}>(n)")
    compare(model, [{"n": np.array(n)} for n in (2, 9, 400)])


def test_mel_filters():
    body = "y = MelWeightMatrix(bands, length, rate, low, high)"
    model = build(
        "int64 bands, int64 length", body, rate=np.array(16000), low=floats(20)[0], high=floats(7600)[0]
    )
    compare(model, [{"bands": np.array(b), "length": np.array(n)} for b, n in [(80, 400), (8, 16), (1, 33)]])


@pytest.mark.parametrize(
    ("inputs", "body", "message"),
    [
        ("float[2, 4, 3] x", "y = DFT(x)", "must be 1 or 2"),
        ("float[2, 4, 2] x", "y = DFT<axis=2>(x)", "cannot be transformed"),
        ("float[2, 4, 1] x", "y = STFT(x, zero)", "must be positive"),
    ],
)
def test_bad_nodes(inputs, body, message):
    with pytest.raises(supple.ModelError, match=message):
        supple.compile(build(inputs, body, opset=17, zero=np.array(0)))


@pytest.mark.parametrize(("name", "function"), [("Sin", np.sin), ("Cos", np.cos)])
def test_sine_and_cosine_are_within_one_ulp(name, function):
    everywhere = np.arange(0, 0x7F800000, 9973, dtype=np.uint32).view(np.float32)
    near_roots = (np.arange(1, 2**24, 101) * (np.pi / 2)).astype(np.float32)
    x = np.concatenate([everywhere, -everywhere, near_roots])
    compiled = supple.compile(build("float[a] x", f"y = {name}(x)"))
    y, exact = compiled.run({"x": x})["y"], function(x.astype(float))
    assert (np.abs(y - exact) <= np.spacing(np.abs(exact).astype(np.float32))).all()
    special = compiled.run({"x": floats(-0.0, np.inf, np.nan)})["y"]
    assert special[0].tobytes() == function(np.float32(-0.0)).tobytes()
    assert np.isnan(special[1:]).all()
