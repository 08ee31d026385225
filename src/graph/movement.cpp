// Primitives that rearrange elements.
#include <algorithm>
#include <numeric>

#include "graph/primitives.h"
#include "graph/reshaping.h"

namespace supple::primitives {

TensorType Broadcast::infer(std::span<const TensorType> operands, Facts& facts) const {
  expect_operands(*this, operands, 1);
  const Shape& from = operands[0].shape;
  const Message message = Message("cannot broadcast ") << from << " to " << shape;
  expect(from.size() == shape.size(), message);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (from[axis] == 1 || facts.equal(from[axis], shape[axis])) continue;
    // A size that came from a broadcast with this one was checked then.
    const Atom* atom = shape[axis].as_atom();
    if (atom != nullptr && atom->kind == Atom::Kind::Broadcast &&
        broadcast(from[axis], shape[axis]) == shape[axis]) {
      continue;
    }
    facts.require_equal((1 - is_equal(from[axis], 1)) * (1 - is_equal(from[axis], shape[axis])), 0, message);
  }
  return {operands[0].dtype, shape};
}

Expr Broadcast::element(Operands& operands, const std::vector<Dim>& at) const {
  const Shape& from = operands.type(0).shape;
  std::vector<Dim> source = at;
  for (size_t axis = 0; axis < at.size(); ++axis) {
    if (from[axis] != operands.result().shape[axis]) source[axis] = at[axis] * broadcast_stride(from[axis]);
  }
  return operands.at(0, source);
}

TensorType Reshape::infer(std::span<const TensorType> operands, Facts& facts) const {
  expect_operands(*this, operands, 1);
  const Message message = Message("cannot reshape ") << operands[0].shape << " to " << shape;
  for (const Dim& size : shape) facts.require_at_most(0, size, message);
  facts.require_equal(operands[0].count(), product(shape), message);
  return {operands[0].dtype, shape};
}

Expr Reshape::element(Operands& operands, const std::vector<Dim>& at) const {
  return operands.at(0, reshape_subscripts(at, operands.result().shape, operands.type(0).shape));
}

TensorType Transpose::infer(std::span<const TensorType> operands, Facts& /*facts*/) const {
  expect_operands(*this, operands, 1);
  Integers axes(operands[0].rank());
  std::iota(axes.begin(), axes.end(), 0);
  expect(std::ranges::is_permutation(order, axes), "a transposition must name each axis once");
  return {operands[0].dtype, permute(operands[0].shape, order)};
}

Expr Transpose::element(Operands& operands, const std::vector<Dim>& at) const {
  return operands.at(0, permute(at, inverse(order)));
}

TensorType Slice::infer(std::span<const TensorType> operands, Facts& /*facts*/) const {
  expect_operands(*this, operands, 1);
  const size_t rank = operands[0].shape.size();
  expect(starts.size() == rank && steps.size() == rank && shape.size() == rank,
         "a slice needs a start, step and size for each axis");
  return {operands[0].dtype, shape};
}

Expr Slice::element(Operands& operands, const std::vector<Dim>& at) const {
  std::vector<Dim> source;
  for (size_t axis = 0; axis < at.size(); ++axis) source.push_back(starts[axis] + at[axis] * steps[axis]);
  return operands.at(0, source);
}

TensorType Pad::infer(std::span<const TensorType> operands, Facts& facts) const {
  expect_operands(*this, operands, 2);
  TensorType type = operands[0];
  expect(operands[1].shape.empty() && operands[1].dtype == type.dtype,
         "the fill must be a scalar of the same type");
  expect(before.size() == type.shape.size() && after.size() == before.size(),
         "pad needs two amounts for each axis");
  for (size_t axis = 0; axis < before.size(); ++axis) {
    type.shape[axis] = type.shape[axis] + before[axis] + after[axis];
    facts.require_at_most(0, type.shape[axis],
                          Message("padding leaves the negative size ") << type.shape[axis]);
  }
  return type;
}

Expr Pad::element(Operands& operands, const std::vector<Dim>& at) const {
  std::vector<Dim> source;
  Expr inside = truth(true);
  for (size_t axis = 0; axis < at.size(); ++axis) {
    source.push_back(at[axis] - before[axis]);
    if (before[axis] == 0 && after[axis] == 0) continue;
    inside = both(inside, in_range(source.back(), operands.type(0).shape[axis]));
  }
  const Expr value = operands.at(0, source);
  return guard(inside, value, operands.at(1, {}));
}

TensorType Concat::infer(std::span<const TensorType> operands, Facts& facts) const {
  expect(!operands.empty(), "concat needs an operand");
  TensorType type = operands[0];
  expect_axis(axis, type.rank());
  for (const TensorType& part : operands.subspan(1)) {
    const Message message = Message("cannot join ")
                            << operands[0].shape << " and " << part.shape << " on axis " << Dim(axis);
    expect(part.dtype == type.dtype, "joined tensors must have the same type");
    expect(part.rank() == type.rank(), message);
    for (int other = 0; other < type.rank(); ++other) {
      if (other != axis) facts.require_equal(type.shape[other], part.shape[other], message);
    }
    type.shape[axis] = type.shape[axis] + part.shape[axis];
  }
  return type;
}

std::vector<Statement> Concat::statements(Operands& operands, const std::string& target) const {
  std::vector<Statement> parts;
  Dim start = 0;
  for (int i = 0; i < operands.count(); ++i) {
    auto [statement, at] = statement_over(target, operands.type(i).shape);
    statement.subscripts[axis] = at[axis] + start;
    statement.value = operands.at(i, at);
    start = start + operands.type(i).shape[axis];
    parts.push_back(statement);
  }
  return parts;
}

TensorType Pack::infer(std::span<const TensorType> operands, Facts& /*facts*/) const {
  expect_operands(*this, operands, 1);
  expect(operands[0].rank() == 3 && width > 0, "pack takes rank 3 and a positive width");
  const Shape& from = operands[0].shape;
  return {operands[0].dtype, {from[0], ceil_div(from[2], width), from[1], width}};
}

Expr Pack::element(Operands& operands, const std::vector<Dim>& at) const {
  const Dim column = at[1] * width + at[3];
  return guard(less(column, operands.type(0).shape[2]), operands.at(0, {at[0], at[2], column}),
               literal(0.0, operands.result().dtype));
}

}  // namespace supple::primitives
