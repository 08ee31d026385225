// Primitives that compute.
#include <algorithm>

#include "graph/primitives.h"

namespace supple::primitives {
namespace {

void expect_reducer(ScalarOp op, DType dtype) {
  const bool arithmetic = op == ScalarOp::Add || op == ScalarOp::Mul;
  expect(arithmetic || op == ScalarOp::Min || op == ScalarOp::Max, "only add, mul, min and max reduce");
  expect(!arithmetic || dtype != DType::Bool, "bool has no sum or product");
}

void expect_windows(size_t rank, const Integers& strides, const Integers& dilations, const Shape& before,
                    const Shape& sizes) {
  expect(strides.size() == rank && dilations.size() == rank && before.size() == rank && sizes.size() == rank,
         "a window needs one stride, dilation, padding and size for each axis");
  const auto positive = [](int64_t value) { return value > 0; };
  expect(std::ranges::all_of(strides, positive) && std::ranges::all_of(dilations, positive),
         "strides and dilations must be positive");
}

}  // namespace

TensorType Elementwise::infer(std::span<const TensorType> operands, Facts& facts) const {
  std::vector<DType> dtypes;
  for (const TensorType& operand : operands) {
    dtypes.push_back(operand.dtype);
    require_same_shape(operands[0].shape, operand.shape, facts);
  }
  expect(result_dtype(op, dtypes, dtype) == dtype, "the stated dtype is not the result's");
  return {dtype, operands[0].shape};
}

Expr Elementwise::element(Operands& operands, const std::vector<Dim>& at) const {
  std::vector<Expr> values;
  for (int i = 0; i < operands.count(); ++i) values.push_back(operands.at(i, at));
  if ((op == ScalarOp::Div || op == ScalarOp::Rem) && is_integer(dtype) && !is_true(values[1])) {
    const Expr nonzero = negation(equal(values[1], literal(0.0, dtype)));
    values[1] = checked(nonzero, values[1], operands.failure({"integer division by zero"}), {});
  }
  return operation(op, std::move(values), dtype);
}

TensorType Reduce::infer(std::span<const TensorType> operands, Facts& /*facts*/) const {
  expect_operands(*this, operands, 1);
  expect_reducer(op, operands[0].dtype);
  expect(std::ranges::adjacent_find(axes, std::greater_equal()) == axes.end(), "reduced axes must ascend");
  TensorType type = operands[0];
  for (const int64_t axis : axes) {
    expect_axis(axis, type.rank());
    type.shape[axis] = 1;
  }
  return type;
}

std::vector<Statement> Reduce::statements(Operands& operands, const std::string& target) const {
  auto [statement, at] = statement_over(target, operands.result().shape);
  for (const int64_t axis : axes)
    at[axis] = make_indices({operands.type(0).shape[axis]}, statement.reduced, "k")[0];
  statement.reduction = op;
  statement.value = operands.at(0, at);
  return {statement};
}

TensorType WindowReduce::infer(std::span<const TensorType> operands, Facts& /*facts*/) const {
  expect_operands(*this, operands, 1);
  expect_reducer(op, operands[0].dtype);
  expect(window.size() == operands[0].shape.size(), "a window needs a size for each axis");
  expect_windows(window.size(), strides, dilations, before, shape);
  return {operands[0].dtype, shape};
}

std::vector<Statement> WindowReduce::statements(Operands& operands, const std::string& target) const {
  auto [statement, at] = statement_over(target, shape);
  const std::vector<Dim> taps = make_indices(window, statement.reduced, "k");
  const TensorType& input = operands.type(0);
  Expr inside = truth(true);
  for (size_t axis = 0; axis < at.size(); ++axis) {
    at[axis] = at[axis] * strides[axis] + taps[axis] * dilations[axis] - before[axis];
    inside = both(inside, in_range(at[axis], input.shape[axis]));
  }
  statement.reduction = op;
  statement.value = guard(inside, operands.at(0, at), literal(identity_of(op, input.dtype), input.dtype));
  return {statement};
}

TensorType Scan::infer(std::span<const TensorType> operands, Facts& /*facts*/) const {
  expect_operands(*this, operands, 1);
  expect_reducer(op, operands[0].dtype);
  expect_axis(axis, operands[0].rank());
  return operands[0];
}

std::vector<Statement> Scan::statements(Operands& operands, const std::string& target) const {
  const TensorType& type = operands.result();
  Shape others = type.shape;
  others[axis] = 1;
  auto [statement, at] = statement_over(target, others);
  at[axis] = make_indices({type.shape[axis]}, statement.ordered, "t")[0];
  statement.subscripts = to_exprs(at);
  std::vector<Expr> previous = statement.subscripts;
  previous[axis] = at[axis] - 1;
  const Expr so_far = guard(less(Dim(0), at[axis]), read(target, type.dtype, previous),
                            literal(identity_of(op, type.dtype), type.dtype));
  statement.value = operation(op, {so_far, operands.at(0, at)});
  return {statement};
}

TensorType Dot::infer(std::span<const TensorType> operands, Facts& facts) const {
  expect_operands(*this, operands, 2);
  const TensorType& a = operands[0];
  const TensorType& b = operands[1];
  const Message message = Message("cannot multiply matrices of shapes ") << a.shape << " and " << b.shape;
  expect(a.dtype == b.dtype && a.dtype != DType::Bool, "both matrices must have the same numeric type");
  expect(a.rank() >= 2 && (b.rank() == 2 || b.rank() == a.rank()), message);
  facts.require_equal(a.shape.back(), b.shape[b.rank() - 2], message);
  for (int axis = 0; axis < b.rank() - 2; ++axis) facts.require_equal(a.shape[axis], b.shape[axis], message);
  TensorType type = a;
  type.shape.back() = b.shape.back();
  return type;
}

std::vector<Statement> Dot::statements(Operands& operands, const std::string& target) const {
  auto [statement, at] = statement_over(target, operands.result().shape);
  const Dim k = make_indices({operands.type(0).shape.back()}, statement.reduced, "k")[0];
  std::vector<Dim> left = at;
  left.back() = k;
  std::vector<Dim> right(at.end() - operands.type(1).rank(), at.end());
  right[right.size() - 2] = k;
  statement.reduction = ScalarOp::Add;
  const Expr a = operands.at(0, left);
  statement.value = operation(term, {a, operands.at(1, right)});
  return {statement};
}

TensorType Conv::infer(std::span<const TensorType> operands, Facts& facts) const {
  expect_operands(*this, operands, 2);
  const TensorType& input = operands[0];
  const TensorType& weight = operands[1];
  expect(input.dtype == weight.dtype && input.dtype != DType::Bool,
         "a convolution's input and weight must have the same numeric type");
  expect(input.rank() >= 2 && weight.rank() == input.rank() + 1,
         "the weight's rank does not suit the input's");
  expect_windows(input.rank() - 2, strides, dilations, before, sizes);
  const Dim channels = weight.shape.front() * weight.shape[weight.rank() - 2];
  facts.require_equal(input.shape.back(), channels,
                      Message("the input has ")
                          << input.shape.back() << " channels, but the weight needs " << channels);
  Shape shape = {input.shape.front()};
  shape.insert(shape.end(), sizes.begin(), sizes.end());
  shape.insert(shape.end(), {weight.shape.front(), weight.shape.back()});
  return {input.dtype, shape};
}

std::vector<Statement> Conv::statements(Operands& operands, const std::string& target) const {
  auto [statement, at] = statement_over(target, operands.result().shape);
  const TensorType& input = operands.type(0);
  const Shape& weight = operands.type(1).shape;
  const Dim& group = at[at.size() - 2];
  std::vector<Dim> taps = make_indices({weight.begin() + 1, weight.end() - 1}, statement.reduced, "k");

  std::vector<Dim> source = {at.front()};
  Expr inside = truth(true);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    source.push_back(at[axis + 1] * strides[axis] + taps[axis] * dilations[axis] - before[axis]);
    inside = both(inside, in_range(source.back(), input.shape[axis + 1]));
  }
  source.push_back(group * weight[weight.size() - 2] + taps.back());
  taps.insert(taps.begin(), group);
  taps.push_back(at.back());

  statement.reduction = ScalarOp::Add;
  const Expr pixel = guard(inside, operands.at(0, source), literal(0.0, input.dtype));
  statement.value = operation(term, {pixel, operands.at(1, taps)});
  return {statement};
}

}  // namespace supple::primitives
