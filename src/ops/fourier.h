#pragma once

#include "ops/basic.h"

// Fourier transforms along the last axis, and the windows and filters that go with them.
namespace supple::ops {

/// A complex tensor of float32 or float64. A real one has a null `imaginary`.
struct Complex {
  Value real;
  Value imaginary = {};
};

/// The last axis, cut or filled with zeros to `length`.
Value fit_length(Value x, const Dim& length);

/// The first `bins` terms of the discrete Fourier transform.
Complex fourier_transform(const Complex& signal, const Dim& bins);
Complex inverse_fourier_transform(const Complex& spectrum);
/// The real signal of `length` samples whose spectrum starts with these `length / 2 + 1` terms.
Value inverse_real_transform(const Complex& half_spectrum, const Dim& length);

/// Replaces the last axis by [frames, length]: every whole frame, `step` apart.
Value frames_of(Value signal, const Dim& length, const Dim& step);

/// The float64 vector of the sums over `k` of `coefficients[k] * cos(2 pi k n / period)`.
Value cosine_window(Graph& graph, const Dim& length, const Dim& period, std::span<const double> coefficients);
/// The float64 [length / 2 + 1, bands] triangles that lie evenly on the mel scale between two frequencies,
/// with their corners on whole bins. The rate and the frequencies are float64 scalars.
Value mel_filters(const Dim& bands, const Dim& length, Value sample_rate, Value low, Value high);

}  // namespace supple::ops
