// Primitives that bring values into a graph.
#include "graph/primitives.h"

namespace supple::primitives {

TensorType Input::infer(std::span<const TensorType> operands, Facts& /*facts*/) const {
  expect_operands(*this, operands, 0);
  return {dtype, shape};
}

TensorType Constant::infer(std::span<const TensorType> operands, Facts& /*facts*/) const {
  expect_operands(*this, operands, 0);
  return {value.dtype(), {value.shape().begin(), value.shape().end()}};
}

TensorType Iota::infer(std::span<const TensorType> operands, Facts& /*facts*/) const {
  expect_operands(*this, operands, 0);
  expect(shape.size() == 1, "iota has rank 1");
  return {DType::I64, shape};
}

Expr Iota::element(Operands& /*operands*/, const std::vector<Dim>& at) const { return at[0]; }

TensorType Sizes::infer(std::span<const TensorType> operands, Facts& /*facts*/) const {
  expect_operands(*this, operands, 0);
  TensorType type{DType::I64, {shape.begin(), shape.end()}};
  expect(type.count() == std::ssize(values), "sizes needs one value for each element");
  return type;
}

Expr Sizes::element(Operands& operands, const std::vector<Dim>& at) const {
  const Dim position = flatten(at, operands.result().shape);
  Expr value = values.empty() ? Dim(0) : values.back();
  for (int64_t i = std::ssize(values) - 2; i >= 0; --i)
    value = select(less_equal(position, Dim(i)), values[i], value);
  return value;
}

TensorType ReadSize::infer(std::span<const TensorType> operands, Facts& /*facts*/) const {
  expect_operands(*this, operands, 1);
  expect(Symbol::from(size).has_value(), "read_size defines a symbol");
  expect(operands[0].dtype == DType::I64 && operands[0].count() == 1, "read_size takes one int64");
  return operands[0];
}

Expr ReadSize::element(Operands& operands, const std::vector<Dim>& at) const { return operands.at(0, at); }

}  // namespace supple::primitives
