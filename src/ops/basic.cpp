#include "ops/basic.h"

#include <algorithm>

#include "graph/reshaping.h"
#include "ops/coded.h"

namespace supple::ops {

int64_t normalize_axis(int64_t axis, int rank) {
  const int64_t position = axis < 0 && axis >= -rank ? axis + rank : axis;
  expect_axis(position, rank);
  return position;
}

Value constant(Graph& graph, const Tensor& value) { return graph.add(primitives::Constant(value)); }

Value scalar(Graph& graph, double value, DType dtype) {
  // Zero, or what comes nearest, has the code 0 in every coded type.
  if (is_coded(dtype) && value != 0) return encode(scalar(graph, value, DType::F64), dtype);
  return constant(graph, Tensor::of(dtype, {}, {convert(Scalar::of_real(value), DType::F64, dtype)}));
}

Value scalar_like(Value like, double value) { return scalar(like.graph(), value, like.dtype()); }

Value iota(Graph& graph, const Dim& count) { return graph.add(primitives::Iota({count})); }

Value sizes(Graph& graph, const Integers& shape, const std::vector<Dim>& values) {
  const std::optional<Integers> constants = constant_shape(graph.facts().simplify(values));
  if (!constants) return graph.add(primitives::Sizes(shape, values));
  std::vector<Scalar> scalars;
  for (const int64_t value : *constants) scalars.push_back(Scalar::of_integer(value));
  return constant(graph, Tensor::of(DType::I64, shape, scalars));
}

Dim read_size(Value value) {
  Graph& graph = value.graph();
  const Value operand = cast(reshape(value, {}), DType::I64);
  for (auto node = graph.nodes().begin() + operand->id; node != graph.nodes().end(); ++node) {
    const auto* earlier = Value(&*node).as<primitives::ReadSize>();
    if (earlier != nullptr && node->operands[0] == operand) return graph.facts().simplify(earlier->size);
  }
  Dim size = Symbol::bounded("read" + std::to_string(graph.nodes().size()), {}, {});
  graph.add(primitives::ReadSize(size), {operand});
  return size;
}

Value reshape(Value x, const Shape& shape) {
  if (x.as<primitives::Reshape>() != nullptr) x = x->operands[0];
  Graph& graph = x.graph();
  return x.shape() == graph.facts().simplify(shape) ? x : graph.add(primitives::Reshape(shape), {x});
}

Value transpose(Value x, const Integers& order) {
  const Value general = x.graph().add(primitives::Transpose(order), {x});
  if (const auto* inner = x.as<primitives::Transpose>())
    return transpose(x->operands[0], permute(inner->order, order));
  // Moving axes of size 1 moves no element.
  Integers moved = order;
  std::erase_if(moved, [&](int64_t axis) { return x.size(axis) == 1; });
  return std::ranges::is_sorted(moved) ? reshape(x, general.shape()) : general;
}

Value broadcast_to(Value x, const Shape& shape) {
  Shape aligned = x.shape();
  expect(aligned.size() <= shape.size(), Message("cannot broadcast ") << aligned << " to " << shape);
  aligned.insert(aligned.begin(), shape.size() - aligned.size(), 1);
  x = reshape(x, aligned);
  Graph& graph = x.graph();
  if (aligned == graph.facts().simplify(shape)) return x;
  const Value general = graph.add(primitives::Broadcast(shape), {x});
  if (general.shape() == x.shape()) return x;  // The check that it added made them equal.
  return x.as<primitives::Broadcast>() != nullptr ? broadcast_to(x->operands[0], shape) : general;
}

Shape broadcast_shapes(const Shape& a, const Shape& b, Facts& facts) {
  if (a == b) return a;
  const Message message = Message("the shapes ") << a << " and " << b << " do not broadcast";
  Shape shape(std::max(a.size(), b.size()));
  // Last axis first: what it proves about a length often simplifies the axes before it.
  for (size_t back = 1; back <= shape.size(); ++back) {
    const auto size = [&](const Shape& side) {
      return back <= side.size() ? side[side.size() - back] : Dim(1);
    };
    shape[shape.size() - back] = facts.require_broadcast(size(a), size(b), message);
  }
  return facts.simplify(shape);
}

Value narrow(Value x, int64_t axis, const Dim& start, const Dim& count, int64_t step) {
  axis = normalize_axis(axis, x.rank());
  primitives::Slice slice(Shape(x.rank(), 0), Integers(x.rank(), 1), x.shape());
  if (step == 1 && x.graph().facts().equal(count, slice.shape[axis])) return x;
  slice.starts[axis] = start;
  slice.steps[axis] = step;
  slice.shape[axis] = count;
  return x.graph().add(slice, {x});
}

Value elementwise(ScalarOp op, std::vector<Value> operands) {
  Graph& graph = operands.at(0).graph();
  Shape shape;
  std::vector<DType> dtypes;
  for (const Value& operand : operands) {
    shape = broadcast_shapes(shape, operand.shape(), graph.facts());
    dtypes.push_back(operand.dtype());
  }
  const DType dtype = result_dtype(op, dtypes, dtypes[0]);
  for (Value& operand : operands) operand = broadcast_to(operand, shape);
  return graph.add(primitives::Elementwise(op, dtype), operands);
}

Value cast(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (is_coded(dtype)) return encode(x, dtype);
  if (is_coded(x.dtype())) return cast(decode(x), dtype);
  return x.graph().add(primitives::Elementwise(ScalarOp::Cast, dtype), {x});
}

}  // namespace supple::ops
