// Primitives whose subscripts are data.
#include "graph/primitives.h"
#include "shape/bounds.h"

namespace supple::primitives {
namespace {

/// The type of what `indices` select from `data`.
TensorType selected_type(const TensorType& data, int64_t axis, std::span<const TensorType> indices,
                         Facts& facts) {
  expect(!indices.empty() && axis >= 0 && axis <= data.rank() - std::ssize(indices),
         "the indices do not fit the data's rank");
  for (const TensorType& index : indices) {
    expect(index.dtype == DType::I64, "indices must be int64");
    require_same_shape(indices[0].shape, index.shape, facts);
  }
  Shape shape(data.shape.begin(), data.shape.begin() + axis);
  shape.insert(shape.end(), indices[0].shape.begin(), indices[0].shape.end());
  shape.insert(shape.end(), data.shape.begin() + axis + std::ssize(indices), data.shape.end());
  return {data.dtype, shape};
}

/// The subscripts in operand 0 of the selection's element `at`. The indices are the operands from `first` on.
std::vector<Expr> selected_subscripts(Operands& operands, int first, int64_t axis,
                                      const std::vector<Dim>& at) {
  const auto index_end = at.begin() + axis + operands.type(first).rank();
  std::vector<Expr> subscripts(at.begin(), at.begin() + axis);
  for (int i = first; i < operands.count(); ++i) {
    const Dim& size = operands.type(0).shape[subscripts.size()];
    const Expr index = operands.at(i, {at.begin() + axis, index_end});
    if (as_dim(index) != nullptr && is_within(index->dim, size)) {
      subscripts.push_back(index);
      continue;
    }
    const Expr wrapped = select(less(index, Dim(0)), index + Expr(size), index);
    const int failure = operands.failure({"index ", " is out of range for an axis of size ", ""});
    subscripts.push_back(checked(in_range(wrapped, size), wrapped, failure, {index, size}));
  }
  subscripts.insert(subscripts.end(), index_end, at.end());
  return subscripts;
}

}  // namespace

TensorType Gather::infer(std::span<const TensorType> operands, Facts& facts) const {
  expect(operands.size() >= 2, "gather takes data and indices");
  return selected_type(operands[0], axis, operands.subspan(1), facts);
}

Expr Gather::element(Operands& operands, const std::vector<Dim>& at) const {
  return operands.lookup(0, selected_subscripts(operands, 1, axis, at));
}

TensorType Scatter::infer(std::span<const TensorType> operands, Facts& facts) const {
  expect(operands.size() >= 3, "scatter takes data, updates and indices");
  expect(operands[1].dtype == operands[0].dtype, "updates must have the data's type");
  require_same_shape(selected_type(operands[0], axis, operands.subspan(2), facts).shape, operands[1].shape,
                     facts);
  return operands[0];
}

std::vector<Statement> Scatter::statements(Operands& operands, const std::string& target) const {
  auto [copy, everywhere] = statement_over(target, operands.result().shape);
  copy.value = operands.at(0, everywhere);

  // Only the axes of the indices can hit one element twice, so only they run in order.
  Statement update;
  std::vector<Dim> at;
  for (const Dim& size : operands.type(1).shape) {
    const bool indexed = std::ssize(at) >= axis && std::ssize(at) < axis + operands.type(2).rank();
    at.push_back(make_indices({size}, indexed ? update.ordered : update.indices, indexed ? "t" : "i")[0]);
  }
  update.target = target;
  update.subscripts = selected_subscripts(operands, 2, axis, at);
  update.value = operands.at(1, at);
  if (op)
    update.value = operation(*op, {read(target, operands.result().dtype, update.subscripts), update.value});
  return {copy, update};
}

}  // namespace supple::primitives
