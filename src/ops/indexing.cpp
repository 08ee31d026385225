#include "ops/indexing.h"

#include "base/error.h"
#include "ops/math.h"
#include "ops/movement.h"

namespace supple::ops {
namespace {

Value as_indices(Value indices) {
  expect(is_integer(indices.dtype()),
         "indices must be integers, not " + std::string(long_name(indices.dtype())));
  return cast(indices, DType::I64);
}

std::vector<Value> joined(std::vector<Value> first, const std::vector<Value>& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

/// A subscript for every axis of `x`: `indices` on `axis`, and each element's own position on the others.
std::vector<Value> element_subscripts(Value x, Value indices, int64_t axis) {
  expect_rank(indices, "the indices", x.rank(), x.rank());
  axis = normalize_axis(axis, x.rank());
  const Shape shape = indices.shape();
  const Message message = Message("indices of shape ")
                          << shape << " reach outside data of shape " << x.shape();
  std::vector<Value> subscripts;
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis) x.graph().facts().require_at_most(shape[other], x.size(other), message);
    subscripts.push_back(other == axis ? as_indices(indices)
                                       : broadcast_to(positions(x.graph(), shape, other), shape));
  }
  return subscripts;
}

/// Subscripts for the leading axes of `x`: the position on each batch axis, then each column of `indices`.
std::vector<Value> row_subscripts(Value x, Value indices, int64_t batch_rank) {
  expect_rank(indices, "the indices", 1);
  SUPPLE_CHECK(indices.size(-1).is_constant(), "the last dimension of the indices must be fixed");
  const int64_t columns = indices.size(-1).constant_term();
  const Message message = Message("indices of shape ")
                          << indices.shape() << " do not suit data of shape " << x.shape();
  expect(batch_rank >= 0 && batch_rank < indices.rank() && columns <= x.rank() - batch_rank, message);
  Shape rows = indices.shape();
  rows.pop_back();
  std::vector<Value> subscripts;
  for (int axis = 0; axis < batch_rank; ++axis) {
    x.graph().facts().require_equal(rows[axis], x.size(axis), message);
    subscripts.push_back(broadcast_to(positions(x.graph(), rows, axis), rows));
  }
  for (int64_t column = 0; column < columns; ++column)
    subscripts.push_back(reshape(narrow(as_indices(indices), -1, column, 1), rows));
  return subscripts;
}

}  // namespace

Dim wrap_index(const Dim& index, const Dim& size, const Facts& facts) {
  if (facts.at_most(0, index)) return index;
  return index + (facts.at_most(index, -1) ? size : is_less(index, 0) * size);
}

Value positions(Graph& graph, const Shape& shape, int64_t axis) {
  const int rank = static_cast<int>(shape.size());
  return along_axis(iota(graph, shape[normalize_axis(axis, rank)]), axis, rank);
}

Value gather(Value x, Value indices, int64_t axis) {
  return x.graph().add(primitives::Gather(normalize_axis(axis, x.rank())), {x, as_indices(indices)});
}

Value gather_run(Value x, const Dim& first, const Shape& shape, int64_t axis) {
  axis = normalize_axis(axis, x.rank());
  Facts& facts = x.graph().facts();
  const Dim size = x.size(axis);
  const Dim count = product(shape);
  const auto out_of_range = [&](const Dim& index) {
    return Message("index ") << index << " is out of range for an axis of size " << size;
  };
  const Dim start = wrap_index(first, size, facts);
  facts.require_at_most(0, start, out_of_range(first));
  facts.require_at_most(start + count, size, out_of_range(first + count - 1));
  Shape result = x.shape();
  result.insert(result.erase(result.begin() + axis), shape.begin(), shape.end());
  return reshape(narrow(x, axis, start, count), result);
}

Value gather_elements(Value x, Value indices, int64_t axis) {
  return x.graph().add(primitives::Gather(0), joined({x}, element_subscripts(x, indices, axis)));
}

Value gather_nd(Value x, Value indices, int64_t batch_rank) {
  return x.graph().add(primitives::Gather(0), joined({x}, row_subscripts(x, indices, batch_rank)));
}

Value scatter_elements(Value x, Value indices, Value updates, int64_t axis, std::optional<ScalarOp> combine) {
  return x.graph().add(primitives::Scatter(0, combine),
                       joined({x, updates}, element_subscripts(x, indices, axis)));
}

Value scatter_nd(Value x, Value indices, Value updates, std::optional<ScalarOp> combine) {
  if (indices.size(-1) == 0) {
    // An empty row selects all of `x`, as index 0 does on a new leading axis.
    Shape shape = indices.shape();
    shape.back() = 1;
    const Value zeros = broadcast_to(scalar_like(indices, 0), shape);
    return reshape(scatter_nd(unsqueeze(x, {0}), zeros, updates, combine), x.shape());
  }
  return x.graph().add(primitives::Scatter(0, combine), joined({x, updates}, row_subscripts(x, indices, 0)));
}

Value one_hot(Value indices, const Dim& depth, int64_t axis) {
  indices.graph().facts().require_at_most(0, depth, Message("the depth ") << depth << " is negative");
  const Value index = unsqueeze(as_indices(indices), {axis});
  const Value wrapped = where(less(index, 0), index + size_like(index, depth), index);
  return equal(wrapped, along_axis(iota(index.graph(), depth), axis, index.rank()));
}

Value diagonal_numbers(Graph& graph, const Shape& shape) {
  expect(shape.size() >= 2, Message("the shape ") << shape << " has no diagonal");
  const Shape matrix(shape.end() - 2, shape.end());
  const Value rows = positions(graph, matrix, 0);
  return positions(graph, matrix, 1) - rows;
}

Value reverse_sequences(Value x, Value lengths, int64_t batch_axis, int64_t time_axis) {
  normalize_axes({batch_axis, time_axis}, x.rank());
  require_same_shape(lengths.shape(), {x.size(batch_axis)}, x.graph().facts());
  const Value length = along_axis(as_indices(lengths), batch_axis, x.rank());
  const Value time = positions(x.graph(), x.shape(), time_axis);
  const Value source = where(less(time, length), length - 1 - time, time);
  return gather_elements(x, broadcast_to(source, x.shape()), time_axis);
}

}  // namespace supple::ops
