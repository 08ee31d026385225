#include "support/tensors.h"

#include <numeric>

namespace supple::test {

Tensor tensor_of(DType dtype, const Integers& shape, const std::vector<double>& values) {
  std::vector<Scalar> scalars;
  for (const double value : values) scalars.push_back(convert(Scalar::of_real(value), DType::F64, dtype));
  return Tensor::of(dtype, shape, scalars);
}

Tensor counting(DType dtype, const Integers& shape) {
  std::vector<double> values(Tensor(dtype, shape).count());
  std::iota(values.begin(), values.end(), 0);
  return tensor_of(dtype, shape, values);
}

std::vector<double> values_of(const Tensor& tensor) {
  std::vector<double> values;
  for (int64_t i = 0; i < tensor.count(); ++i)
    values.push_back(convert(tensor.at(i), tensor.dtype(), DType::F64).real);
  return values;
}

}  // namespace supple::test
