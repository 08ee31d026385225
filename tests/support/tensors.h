#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/tensor.h"

namespace supple::test {

/// A tensor of the given values in row-major order, converted to `dtype`.
Tensor tensor_of(DType dtype, const Integers& shape, const std::vector<double>& values);
/// 0, 1, 2... in row-major order.
Tensor counting(DType dtype, const Integers& shape);
std::vector<double> values_of(const Tensor& tensor);

/// The message of the `Expected` that `action` throws, or "nothing was thrown".
template <typename Expected>
std::string message_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Expected& error) {
    return error.what();
  }
  return "nothing was thrown";
}

}  // namespace supple::test
