#include "reference/weight_arithmetic.h"

#include <algorithm>
#include <array>
#include <functional>

#include "graph/primitives.h"

namespace supple::reference {
namespace {

/// A dense, aligned copy.
Tensor copy_of(const Tensor& tensor) {
  Tensor copy(DType::F32, tensor.shape());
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
