#include "reference/routines.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <numeric>

#include "base/error.h"
#include "kernel/scalar_op.h"

namespace supple::reference {
namespace {

bool precedes(Scalar a, Scalar b, DType dtype) {
  if (is_float(dtype) && std::isnan(b.real)) return !std::isnan(a.real);
  return evaluate(ScalarOp::Less, std::array{a, b}, dtype, DType::Bool).integer != 0;
}

std::vector<Scalar> row_of(const Tensor& tensor, int64_t row) {
  const int64_t length = tensor.shape().back();
  std::vector<Scalar> elements(length);
  for (int64_t i = 0; i < length; ++i) elements[i] = tensor.at((row * length) + i);
  return elements;
}

Integers sort(const std::vector<Scalar>& row, DType dtype, bool descending) {
  Integers order(row.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
    return descending ? precedes(row[b], row[a], dtype) : precedes(row[a], row[b], dtype);
  });
  return order;
}

Integers search(const std::vector<Scalar>& sorted, const std::vector<Scalar>& sought, DType dtype) {
  const auto in_order = [&](Scalar a, Scalar b) { return precedes(a, b, dtype); };
  Integers counts;
  for (const Scalar& item : sought)
    counts.push_back(std::ranges::upper_bound(sorted, item, in_order) - sorted.begin());
  return counts;
}

Integers find(const std::vector<Scalar>& flags) {
  Integers positions;
  for (int64_t i = 0; i < std::ssize(flags); ++i) {
    if (flags[i].integer != 0) positions.push_back(i);
  }
  return positions;
}

/// The intersection over union of two boxes, or NaN if they do not meet.
float overlap(const std::vector<Scalar>& a, const std::vector<Scalar>& b) {
  std::array<float, 3> areas = {1, 1, 1};
  for (size_t low = 0; low < 2; ++low) {
    const size_t high = low + 2;
    const double shared = std::min(a[high].real, b[high].real) - std::max(a[low].real, b[low].real);
    if (shared <= 0) return NAN;
    areas[0] *= static_cast<float>(a[high].real - a[low].real);
    areas[1] *= static_cast<float>(b[high].real - b[low].real);
    areas[2] *= static_cast<float>(shared);
  }
  return areas[2] / (areas[0] + areas[1] - areas[2]);
}

Integers suppress(std::span<const Tensor> inputs, int64_t row, int64_t most) {
  const Integers& shape = inputs[1].shape();
  const auto box = [&](int64_t position) {
    return row_of(inputs[0], (row / shape[1] * shape[2]) + position);
  };
  std::vector<Scalar> negated = row_of(inputs[1], row);
  for (Scalar& score : negated) score.real = -score.real;
  Integers kept;
  for (const int64_t position : sort(negated, DType::F32, false)) {
    const bool qualifies =
        inputs.size() == 3 || precedes(negated[position], Scalar::of_real(-inputs[3].at(0).real), DType::F32);
    if (!qualifies || std::ssize(kept) == most) break;
    const auto collides = [&](int64_t other) {
      return overlap(box(position), box(other)) > inputs[2].at(0).real;
    };
    if (std::ranges::none_of(kept, collides)) kept.push_back(position);
  }
  kept.insert(kept.begin(), std::ssize(kept));
  return kept;
}

using Signal = std::vector<std::complex<double>>;

/// The complex numbers in rows `2 * row` and `2 * row + 1`.
Signal signal_of(const Tensor& tensor, int64_t row) {
  const std::vector<Scalar> real = row_of(tensor, 2 * row);
  const std::vector<Scalar> imaginary = row_of(tensor, (2 * row) + 1);
  Signal signal;
  for (size_t i = 0; i < real.size(); ++i) signal.emplace_back(real[i].real, imaginary[i].real);
  return signal;
}

/// The sums of the two halves give the even terms, and their turned differences the odd ones. The roots for
/// this length are every `stride`-th.
Signal fft(const Signal& x, const Signal& roots, size_t stride) {
  const size_t half = x.size() / 2;
  if (half == 0) return x;
  Signal sums;
  Signal gaps;
  for (size_t k = 0; k < half; ++k) {
    sums.push_back(x[k] + x[half + k]);
    gaps.push_back((x[k] - x[half + k]) * roots[k * stride]);
  }
  const std::array parts = {fft(sums, roots, 2 * stride), fft(gaps, roots, 2 * stride)};
  Signal result;
  for (size_t k = 0; k < x.size(); ++k) result.push_back(parts[k % 2].at(k / 2));
  return result;
}

void run_fft(std::span<const Tensor> inputs, const Tensor& result) {
  const Signal roots = signal_of(inputs[1], 0);
  const int64_t length = result.shape().back();
  for (int64_t row = 0; 2 * row * length < result.count(); ++row) {
    const Signal spectrum = fft(signal_of(inputs[0], row), roots, 1);
    for (int64_t k = 0; k < length; ++k) {
      result.set((2 * row * length) + k, Scalar::of_real(spectrum[k].real()));
      result.set((2 * row * length) + length + k, Scalar::of_real(spectrum[k].imag()));
    }
  }
}

Integers compute_row(const std::string& name, std::span<const Tensor> inputs, int64_t row, int64_t length) {
  if (name == "suppress") return suppress(inputs, row, length - 1);
  const std::vector<Scalar> elements = row_of(inputs[0], row);
  if (name == "find") return find(elements);
  if (name == "search") return search(elements, row_of(inputs[1], row), inputs[0].dtype());
  SUPPLE_CHECK(name == "sort" || name == "sort_descending", "no meaning for the routine " + name);
  return sort(elements, inputs[0].dtype(), name != "sort");
}

}  // namespace

void run_routine(const std::string& name, std::span<const Tensor> inputs, const Tensor& result) {
  if (name == "fft") return run_fft(inputs, result);
  // The interpreter is a job of one process.
  if (name == "all_reduce") return inputs[0].copy_to(result);
  const int64_t length = result.shape().back();
  for (int64_t row = 0; row * length < result.count(); ++row) {
    Integers values = compute_row(name, inputs, row, length);
    values.resize(length);
    for (int64_t i = 0; i < length; ++i) result.set((row * length) + i, Scalar::of_integer(values[i]));
  }
}

}  // namespace supple::reference
