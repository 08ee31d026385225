#include "graph/fft.h"

namespace supple::primitives {

TensorType Fft::infer(std::span<const TensorType> operands, Facts& facts) const {
  expect_operands(*this, operands, 2);
  const TensorType& x = operands[0];
  expect(x.dtype == DType::F64 && operands[1].dtype == DType::F64, "fft takes float64");
  expect(x.rank() >= 2 && x.shape[x.rank() - 2] == 2, "fft takes real and imaginary parts");
  require_same_shape(operands[1].shape, {2, floor_div(x.shape.back(), 2)}, facts);
  return x;
}

}  // namespace supple::primitives
