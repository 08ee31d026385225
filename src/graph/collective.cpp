#include "graph/collective.h"

namespace supple::primitives {

TensorType AllReduce::infer(std::span<const TensorType> operands, Facts& /*facts*/) const {
  expect_operands(*this, operands, 1);
  expect(is_float(operands[0].dtype) && !is_half(operands[0].dtype), "all_reduce takes float32 or float64");
  return operands[0];
}

}  // namespace supple::primitives
