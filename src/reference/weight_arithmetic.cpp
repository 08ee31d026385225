#include "reference/weight_arithmetic.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>

#include "graph/primitives.h"

namespace supple::reference {
namespace {

/// A dense, aligned copy.
Tensor copy_of(const Tensor& tensor) {
  Tensor copy(tensor.dtype(), tensor.shape());
  tensor.copy_to(copy);
  return copy;
}

float* floats_of(const Tensor& tensor) { return reinterpret_cast<float*>(tensor.data()); }

template <typename Operation>
Tensor combine(const std::vector<Tensor>& operands, Operation operation) {
  Tensor result = copy_of(operands[0]);
  const Tensor other = copy_of(operands[1]);
  float* values = floats_of(result);
  std::transform(values, values + result.count(), floats_of(other), values, operation);
  return result;
}

/// Rounds to nearest even.
std::uint16_t to_half(float value, DType half) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const auto round_off = [](std::uint32_t wide, int count) {
    return (wide + (1U << (count - 1)) - 1 + ((wide >> count) & 1)) >> count;
  };
  const float magnitude = std::abs(value);
  if (half == DType::BF16 && !std::isnan(value)) return round_off(bits, 16);
  if (half == DType::F16 && magnitude >= 0x1p-14F && magnitude <= 65504)
    return ((bits >> 16) & 0x8000) | round_off((bits & 0x7fffffff) - (112U << 23), 13);
  std::uint16_t rare = 0;
  store_scalar(reinterpret_cast<std::byte*>(&rare), half, Scalar::of_real(value));
  return rare;
}

Tensor round_to_half(const Tensor& wide, DType half) {
  Tensor result(half, wide.shape());
  std::transform(floats_of(wide), floats_of(wide) + wide.count(),
                 reinterpret_cast<std::uint16_t*>(result.data()),
                 [&](float value) { return to_half(value, half); });
  return result;
}

/// Casts through a table of every value of the narrow type.
template <typename Code>
Tensor widen(const Tensor& narrow) {
  std::vector<float> table(size_t{1} << (8 * sizeof(Code)));
  for (size_t code = 0; code < table.size(); ++code) {
    const Scalar value = load_scalar(reinterpret_cast<const std::byte*>(&code), narrow.dtype());
    table[code] = static_cast<float>(convert(value, narrow.dtype(), DType::F32).real);
  }
  Tensor result(DType::F32, narrow.shape());
  const auto* codes = reinterpret_cast<const Code*>(narrow.data());
  std::transform(codes, codes + narrow.count(), floats_of(result), [&](Code code) { return table[code]; });
  return result;
}

std::optional<Tensor> cast(const Tensor& x, DType to) {
  if (x.dtype() == DType::F32 && is_half(to)) return round_to_half(copy_of(x), to);
  const int size = size_of(x.dtype());
  if (to != DType::F32 || size > 2 || x.count() >> (8 * size) == 0) return std::nullopt;
  return size == 1 ? widen<std::uint8_t>(copy_of(x)) : widen<std::uint16_t>(copy_of(x));
}

// A fixed run of columns is what lets the compiler use vectors.
constexpr int64_t kRun = 32;
using Run = std::array<float, kRun>;

/// Blocks of terms are summed in float32 and the blocks in float64, so the error does not grow with the
/// depth.
std::array<double, kRun> multiply_row(const float* factors, const std::vector<Run>& panel) {
  constexpr size_t kBlock = 128;
  std::array<double, kRun> totals = {};
  for (size_t first = 0; first < panel.size(); first += kBlock) {
    Run sums = {};
    for (size_t k = first; k < std::min(first + kBlock, panel.size()); ++k) {
#pragma GCC unroll 32
      for (int64_t i = 0; i < kRun; ++i) sums[i] += factors[k] * panel[k][i];
    }
    for (int64_t i = 0; i < kRun; ++i) totals[i] += sums[i];
  }
  return totals;
}

Tensor multiply(const Tensor& left, const Tensor& right) {
  const int64_t depth = right.shape()[0];
  const int64_t columns = right.shape()[1];
  Integers shape = left.shape();
  shape.back() = columns;
  Tensor result(DType::F32, shape);
  std::vector<Run> panel(depth);
  for (int64_t first = 0; first < columns; first += kRun) {
    const int64_t count = std::min(kRun, columns - first);
    for (int64_t k = 0; k < depth; ++k)
      std::copy_n(floats_of(right) + (k * columns) + first, count, panel[k].begin());
    for (int64_t row = 0; row < result.count() / columns; ++row) {
      const std::array<double, kRun> sums = multiply_row(floats_of(left) + (row * depth), panel);
      std::copy_n(sums.begin(), count, floats_of(result) + (row * columns) + first);
    }
  }
  return result;
}

}  // namespace

bool is_float_product(Value value) {
  return value.as<primitives::Dot>() != nullptr && value.dtype() == DType::F32 &&
         value->operands[1].rank() == 2;
}

std::optional<Tensor> compute_on_weights(Value value, const std::vector<Tensor>& operands) {
  if (is_float_product(value)) return multiply(copy_of(operands[0]), copy_of(operands[1]));
  const auto* elementwise = value.as<primitives::Elementwise>();
  if (elementwise != nullptr && elementwise->op == ScalarOp::Cast) return cast(operands[0], value.dtype());
  if (elementwise == nullptr || value.dtype() != DType::F32) return std::nullopt;
  switch (elementwise->op) {
    case ScalarOp::Add: return combine(operands, std::plus());
    case ScalarOp::Sub: return combine(operands, std::minus());
    case ScalarOp::Mul: return combine(operands, std::multiplies());
    case ScalarOp::Div: return combine(operands, std::divides());
    default: return std::nullopt;
  }
}

}  // namespace supple::reference
