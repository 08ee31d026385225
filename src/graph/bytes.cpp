#include "graph/bytes.h"

namespace supple::primitives {

TensorType Words::infer(std::span<const TensorType> operands, Facts& facts) const {
  expect_operands(*this, operands, 1);
  expect(is_integer(operands[0].dtype) && size_of(operands[0].dtype) == 1 && operands[0].rank() > 0,
         "words are made of bytes");
  Shape shape = operands[0].shape;
  facts.require_equal(mod(shape.back(), 4), 0, "a word takes four bytes");
  shape.back() = floor_div(shape.back(), 4);
  return {DType::I32, shape};
}

Expr Words::element(Operands& operands, const std::vector<Dim>& at) const {
  Expr word = literal(0.0, DType::I32);
  std::vector<Dim> source = at;
  for (int byte = 0; byte < 4; ++byte) {
    source.back() = at.back() * 4 + byte;
    const Expr bits = cast(cast(operands.at(0, source), DType::U8), DType::I32);
    word = word + operation(ScalarOp::ShiftLeft, {bits, literal(8.0 * byte, DType::I32)});
  }
  return word;
}

TensorType Codes::infer(std::span<const TensorType> operands, Facts& /*facts*/) const {
  expect_operands(*this, operands, 1);
  expect(operands[0].dtype == DType::U8 && operands[0].rank() == 3 &&
             (bit_count(dtype) == 2 || bit_count(dtype) == 4),
         "codes takes bytes of rank 3, and a type of 2 or 4 bits");
  Shape shape = operands[0].shape;
  shape[1] = shape[1] * (8 / bit_count(dtype));
  return {dtype, shape};
}

Expr Codes::element(Operands& operands, const std::vector<Dim>& at) const {
  const int bits = bit_count(dtype);
  const Expr byte = operands.at(0, {at[0], floor_div(at[1], 8 / bits), at[2]});
  const Expr shifted = operation(ScalarOp::ShiftRight, {byte, cast(mod(at[1], 8 / bits) * bits, DType::U8)});
  const Expr code = operation(ScalarOp::And, {shifted, literal((1 << bits) - 1.0, DType::U8)});
  return operation(ScalarOp::Bitcast, {code}, dtype);
}

}  // namespace supple::primitives
