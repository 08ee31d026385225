#include "onnx/boundary.h"

#include <algorithm>

namespace supple::onnx {
namespace {

bool same_bits(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  const Tensor first = a.dense();
  const Tensor second = b.dense();
  return std::equal(first.data(), first.data() + first.bytes(), second.data());
}

}  // namespace

bool Assumption::holds_for(const Tensor& tensor) const {
  const auto within = [](int64_t size, const Interval& range) {
    return range.low <= size && size <= range.high;
  };
  return std::ranges::equal(tensor.shape(), sizes, within) && (!value || same_bits(*value, tensor));
}

bool Boundary::admits(const Arguments& arguments) const {
  return arguments.forms == inputs &&
         std::ranges::equal(assumptions, arguments.tensors, &Assumption::holds_for);
}

}  // namespace supple::onnx
