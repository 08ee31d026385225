#include "graph/sort.h"

#include <algorithm>

namespace supple::primitives {
namespace {

void expect_rows(const TensorType& type) {
  expect(type.rank() >= 1, "a scalar has no axis to order");
  expect(!is_coded(type.dtype), "cannot order elements of type " + std::string(long_name(type.dtype)));
}

/// The type of `count` positions in each row of `rows`.
TensorType positions_in(const TensorType& rows, const Dim& count, Facts& facts) {
  const Message message = Message("cannot take ") << count << " of " << rows.shape.back() << " elements";
  facts.require_at_most(0, count, message);
  facts.require_at_most(count, rows.shape.back(), message);
  TensorType type = {DType::I64, rows.shape};
  type.shape.back() = count;
  return type;
}

}  // namespace

TensorType Sort::infer(std::span<const TensorType> operands, Facts& facts) const {
  expect_operands(*this, operands, 1);
  expect_rows(operands[0]);
  return positions_in(operands[0], count, facts);
}

TensorType Search::infer(std::span<const TensorType> operands, Facts& facts) const {
  expect_operands(*this, operands, 2);
  for (const TensorType& operand : operands) expect_rows(operand);
  expect(operands[0].dtype == operands[1].dtype, "what is sought must have the type of what is searched");
  const Shape& sorted = operands[0].shape;
  const Shape& sought = operands[1].shape;
  require_same_shape({sorted.begin(), sorted.end() - 1}, {sought.begin(), sought.end() - 1}, facts);
  return {DType::I64, sought};
}

TensorType Find::infer(std::span<const TensorType> operands, Facts& facts) const {
  expect_operands(*this, operands, 1);
  expect(operands[0].dtype == DType::Bool && operands[0].rank() == 1, "find takes a vector of bools");
  return positions_in(operands[0], count, facts);
}

TensorType Suppress::infer(std::span<const TensorType> operands, Facts& facts) const {
  expect(operands.size() == 3 || operands.size() == 4, "suppress takes boxes, scores and thresholds");
  expect(std::ranges::all_of(operands, [](const TensorType& type) { return type.dtype == DType::F32; }),
         "boxes, scores and thresholds must be float32");
  const TensorType& boxes = operands[0];
  const TensorType& scores = operands[1];
  const Message message = Message("boxes of shape ")
                          << boxes.shape << " do not suit scores of shape " << scores.shape;
  expect(boxes.rank() == 3 && scores.rank() == 3, message);
  facts.require_equal(boxes.shape[0], scores.shape[0], message);
  facts.require_equal(boxes.shape[1], scores.shape[2], message);
  facts.require_equal(boxes.shape[2], 4, message);
  for (const TensorType& threshold : operands.subspan(2))
    facts.require_equal(threshold.count(), 1, "a threshold must have one element");
  TensorType type = positions_in(scores, count, facts);
  type.shape.back() = count + 1;
  return type;
}

}  // namespace supple::primitives
