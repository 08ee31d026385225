#include "reference/products.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/interrupt.h"

namespace supple::reference {
namespace {

using primitives::Conv;
using primitives::Dot;

// A fixed tile is what lets the compiler keep its sums in vector registers.
constexpr int64_t kRows = 2;
constexpr int64_t kColumns = 16;
/// The elements of the left rows that are gathered at once.
constexpr int64_t kGathered = 1 << 18;
using Run = std::array<double, kColumns>;

double real_at(const std::byte* address, DType dtype) {
  if (dtype != DType::F32) return convert(load_scalar(address, dtype), dtype, DType::F64).real;
  float value = 0;
  std::memcpy(&value, address, sizeof value);
  return value;
}

Magnitude magnitude_of(const double* values, int64_t count) {
  Magnitude magnitude;
  for (int64_t i = 0; i < count; ++i) {
    magnitude.typical += values[i] * values[i];
    magnitude.greatest = std::max(magnitude.greatest, std::abs(values[i]));
  }
  magnitude.typical = std::sqrt(magnitude.typical / static_cast<double>(std::max<int64_t>(count, 1)));
  return magnitude;
}

// The choice among them comes before a sanitizer has started.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
[[gnu::target_clones("default", "avx2", "avx512f")]]
#endif
std::array<Run, kRows> multiply_tile(const double* rows, const std::vector<Run>& panel) {
  std::array<Run, kRows> sums = {};
  for (size_t k = 0; k < panel.size(); ++k) {
#pragma GCC unroll 2
    for (int64_t i = 0; i < kRows; ++i) {
#pragma GCC unroll 16
      for (int64_t j = 0; j < kColumns; ++j) sums[i][j] += rows[(i * panel.size()) + k] * panel[k][j];
    }
  }
  return sums;
}

/// One product of two matrices.
struct Product {
  int64_t rows;
  /// Writes the elements of one row of the left matrix.
  std::function<void(int64_t row, double* elements)> gather;
  /// With any dtype and strides.
  Tensor right;
  double* results;
  /// From one row of results to the next.
  int64_t stride;
};

/// Gives the magnitude of each column.
std::array<Magnitude, kColumns> load_panel(const Tensor& right, int64_t first, int64_t count,
                                           std::vector<Run>& panel) {
  const DType dtype = right.dtype();
  const int64_t size = size_of(dtype);
  const int64_t down = right.strides()[0] * size;
  const int64_t across = right.strides()[1] * size;
  const std::byte* start = right.data() + (first * across);
  Run squares = {};
  Run greatest = {};
  for (Run& row : panel) {
    for (int64_t j = 0; j < count; ++j) row[j] = real_at(start + (j * across), dtype);
    for (int64_t j = 0; j < kColumns; ++j) {
      squares[j] += row[j] * row[j];
      greatest[j] = std::max(greatest[j], std::abs(row[j]));
    }
    start += down;
  }
  std::array<Magnitude, kColumns> columns;
  for (int64_t j = 0; j < count && !panel.empty(); ++j)
    columns[j] = {std::sqrt(squares[j] / static_cast<double>(panel.size())), greatest[j]};
  return columns;
}

void multiply(const Product& product, const Finish& finish) {
  const int64_t depth = product.right.shape()[0];
  const int64_t columns = product.right.shape()[1];
  const int64_t block = std::max(kGathered / std::max<int64_t>(depth, 1), 32 * kRows);
  std::vector<Run> panel(depth);
  std::vector<double> left((std::min(block, product.rows) + kRows) * depth);
  for (int64_t top = 0; top < product.rows; top += block) {
    std::vector<Magnitude> rows(std::min(block, product.rows - top));
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      product.gather(top + i, left.data() + (i * depth));
      rows[i] = magnitude_of(left.data() + (i * depth), depth);
    }
    for (int64_t first = 0; first < columns; first += kColumns) {
      poll_interrupt();
      const int64_t count = std::min(kColumns, columns - first);
      const std::array<Magnitude, kColumns> own = load_panel(product.right, first, count, panel);
      for (int64_t row = 0; row < std::ssize(rows); row += kRows) {
        const std::array<Run, kRows> sums = multiply_tile(left.data() + (row * depth), panel);
        for (int64_t i = row; i < std::min(row + kRows, std::ssize(rows)); ++i) {
          for (int64_t j = 0; j < count; ++j)
            product.results[((top + i) * product.stride) + first + j] =
                finish(sums[i - row][j], depth, rows[i], own[j]);
        }
      }
    }
  }
}

/// The matrix at a row-major position among the axes before the last two.
Tensor matrix_of(const Tensor& batch, int64_t position) {
  int64_t offset = 0;
  for (int axis = batch.rank() - 3; axis >= 0; position /= batch.shape()[axis--])
    offset += position % batch.shape()[axis] * batch.strides()[axis];
  return batch.view({batch.shape().end() - 2, batch.shape().end()},
                    {batch.strides().end() - 2, batch.strides().end()}, offset);
}

void dot(const Tensor& left, const Tensor& right, const Tensor& result, const Finish& finish) {
  const int64_t depth = left.shape().back();
  const int64_t columns = result.shape().back();
  const int64_t all_rows = result.count() / columns;
  const int64_t rows = right.rank() == 2 ? all_rows : left.shape()[left.rank() - 2];
  for (int64_t top = 0; top < all_rows; top += rows) {
    const auto gather = [&](int64_t row, double* elements) {
      std::copy_n(reals_of(left).data() + ((top + row) * depth), depth, elements);
    };
    multiply({rows, gather, matrix_of(right, top / rows), &reals_of(result)[top * columns], columns}, finish);
  }
}

void convolve(const Conv& conv, const Integers& before, const Tensor& image, const Tensor& weight,
              const Tensor& result, const Finish& finish) {
  const int axes = image.rank() - 2;
  const int64_t groups = weight.shape()[0];
  const int64_t channels = weight.shape()[axes + 1];
  const int64_t filters = weight.shape().back();
  int64_t taps = 1;
  for (int axis = 1; axis <= axes; ++axis) taps *= weight.shape()[axis];
  const double* pixels = reals_of(image).data();
  // Where a tap of the window of a result lies in the image, or -1.
  const auto locate = [&](int64_t row, int64_t tap) -> int64_t {
    int64_t offset = 0;
    for (int axis = axes; axis > 0; --axis) {
      const int64_t at = (row % result.shape()[axis] * conv.strides[axis - 1]) +
                         (tap % weight.shape()[axis] * conv.dilations[axis - 1]) - before[axis - 1];
      if (at < 0 || at >= image.shape()[axis]) return -1;
      offset += at * image.strides()[axis];
      row /= result.shape()[axis];
      tap /= weight.shape()[axis];
    }
    return offset + (row * image.strides()[0]);
  };
  const int64_t rows = result.count() / (groups * filters);
  Integers offsets(rows * taps);
  for (int64_t i = 0; i < std::ssize(offsets); ++i) offsets[i] = locate(i / taps, i % taps);
  const Tensor dense = weight.dense();
  for (int64_t group = 0; group < groups; ++group) {
    const auto gather = [&](int64_t row, double* elements) {
      for (const int64_t offset : std::span(offsets).subspan(row * taps, taps)) {
        elements = offset < 0 ? std::fill_n(elements, channels, 0.0)
                              : std::copy_n(pixels + offset + (group * channels), channels, elements);
      }
    };
    const Tensor right =
        dense.view({taps * channels, filters}, {filters, 1}, group * taps * channels * filters);
    multiply({rows, gather, right, &reals_of(result)[group * filters], groups * filters}, finish);
  }
}

bool sums_exactly(const Tensor& left, const Tensor& right) {
  const auto greatest = [](const Tensor& wide) {
    return magnitude_of(reals_of(wide).data(), wide.count()).greatest;
  };
  return greatest(left) * greatest(widened(right)) * static_cast<double>(right.count()) < 0x1p53;
}

}  // namespace

Tensor widened(const Tensor& tensor) {
  Tensor dense = tensor.dense();
  const DType dtype = dense.dtype();
  if (dtype == DType::F64 && reinterpret_cast<std::uintptr_t>(dense.data()) % sizeof(double) == 0)
    return dense;
  Tensor wide(DType::F64, dense.shape());
  const int size = size_of(dtype);
  const std::byte* next = dense.data();
  for (double& value : reals_of(wide)) value = real_at(std::exchange(next, next + size), dtype);
  return wide;
}

std::span<double> reals_of(const Tensor& wide) {
  return {reinterpret_cast<double*>(wide.data()), static_cast<size_t>(wide.count())};
}

std::optional<Tensor> wide_product(Value value, const std::vector<Tensor>& operands, const Bindings& sizes,
                                   const Finish& finish) {
  const auto* conv = value.as<Conv>();
  if (conv == nullptr && value.as<Dot>() == nullptr) return std::nullopt;
  if ((conv != nullptr ? conv->term : value.as<Dot>()->term) != ScalarOp::Mul) return std::nullopt;
  const Tensor left = widened(operands[0]);
  if (!is_float(value.dtype()) && !sums_exactly(left, operands[1])) return std::nullopt;
  Tensor result(DType::F64, bound_shape(value.shape(), sizes));
  if (result.count() == 0) return result;
  if (conv == nullptr) {
    dot(left, operands[1], result, finish);
  } else {
    const Integers before = bound_shape(value.graph().facts().simplify(conv->before), sizes);
    convolve(*conv, before, left, operands[1], result, finish);
  }
  return result;
}

}  // namespace supple::reference
