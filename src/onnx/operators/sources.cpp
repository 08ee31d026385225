// Operators that make a tensor from attributes, sizes or positions.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "onnx/operators.h"
#include "onnx/tensors.h"
#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "reference/reference.h"

namespace supple::onnx {
namespace {

Value constant(NodeReader& node) {
  Graph& graph = node.graph();
  if (node.has("sparse_value")) return ops::constant(graph, node.tensor("sparse_value"));
  if (node.has("value_string") || node.has("value_strings"))
    throw UnsupportedError("the element type string is not supported");
  if (node.has("value_int")) return ops::sizes(graph, {}, {node.integer("value_int")});
  if (node.has("value_float")) return ops::scalar(graph, node.real("value_float"), DType::F32);
  if (node.has("value_ints")) {
    const Integers values = node.integers("value_ints");
    return ops::sizes(graph, {std::ssize(values)}, {values.begin(), values.end()});
  }
  return ops::constant(graph, node.has("value_floats") ? node.reals("value_floats") : node.tensor("value"));
}

Value constant_of_shape(NodeReader& node) {
  const Value fill = node.has("value") ? ops::reshape(ops::constant(node.graph(), node.tensor("value")), {})
                                       : ops::scalar(node.graph(), 0, DType::F32);
  return ops::expand(fill, node.sizes(0));
}

Value shape(NodeReader& node) {
  const Shape whole = node.input(0).shape();
  const int64_t rank = std::ssize(whole);
  const auto position = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = position(node.integer("start", 0));
  const int64_t end = std::max(start, position(node.integer("end", rank)));
  return ops::sizes(node.graph(), {end - start}, {whole.begin() + start, whole.begin() + end});
}

Value size(NodeReader& node) { return ops::sizes(node.graph(), {}, {product(node.input(0).shape())}); }

Value eye_like(NodeReader& node) {
  const DType dtype = node.has("dtype") ? dtype_of(node.integer("dtype")) : node.input(0).dtype();
  const Value x = node.input(0);
  ops::expect_rank(x, "the input", 2, 2);
  const Value diagonals = ops::diagonal_numbers(node.graph(), x.shape());
  return ops::cast(ops::equal(diagonals, ops::size_like(diagonals, node.integer("k", 0))), dtype);
}

/// A scalar that is known to be a whole number: a size, perhaps cast to a float, or a constant.
std::optional<Dim> whole_number(Value value, KnownValues& known) {
  const auto* step = value.as<primitives::Elementwise>();
  const bool exact = is_float(value.dtype()) && !is_half(value.dtype());
  if (exact && step != nullptr && step->op == ScalarOp::Cast && is_integer(value->operands[0].dtype()))
    value = value->operands[0];
  if (!is_float(value.dtype())) {
    const std::optional<std::vector<Dim>> elements = known.elements(value);
    return elements ? std::optional(elements->at(0)) : std::nullopt;
  }
  const std::optional<Tensor> tensor = reference::constant_value(value);
  const double real = tensor ? tensor->at(0).real : NAN;
  if (real != std::floor(real) || std::abs(real) > 0x1p53) return std::nullopt;
  return static_cast<int64_t>(real);
}

/// `ceil((limit - start) / delta)` as an i64 tensor, where it is positive.
Value range_length(Value start, Value limit, Value delta) {
  const DType wide = is_float(start.dtype()) ? DType::F64 : DType::I64;
  const Value from = ops::cast(start, wide);
  const Value distance = ops::cast(limit, wide) - from;
  const Value step = ops::cast(delta, wide);
  if (wide == DType::F64) return ops::cast(ops::ceil(distance / step), DType::I64);
  const Value overshoot = step - ops::sign(step);
  return (distance + overshoot) / step;
}

Value range(NodeReader& node) {
  node.ignore({"stash_type"});
  const Value start = ops::reshape(node.input(0), {});
  const Value limit = ops::reshape(node.input(1), {});
  const Value delta = ops::reshape(node.input(2), {});
  expect(start.dtype() == limit.dtype() && start.dtype() == delta.dtype(), "the inputs must have one type");
  const std::optional<Dim> from = whole_number(start, node.known());
  const std::optional<Dim> to = whole_number(limit, node.known());
  const std::optional<Dim> step = whole_number(delta, node.known());
  expect(step != Dim(0), "delta cannot be 0");
  Dim length;
  if (from && to && step && step->is_constant()) {
    length = step->constant_term() > 0 ? ceil_div(*to - *from, *step) : ceil_div(*from - *to, -*step);
  } else {
    length = node.known().sizes(range_length(start, limit, delta))[0];
  }
  Value values = ops::cast(ops::iota(node.graph(), max(length, 0)), ops::widen(start).dtype());
  if (step != Dim(1)) values = values * ops::widen(delta);
  if (from != Dim(0)) values = values + ops::widen(start);
  return ops::cast(values, start.dtype());
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Constant", 1, constant},
    {"ConstantOfShape", 9, constant_of_shape},
    {"EyeLike", 9, eye_like},
    {"Range", 11, range},
    {"Shape", 1, shape},
    {"Size", 1, size},
});

}  // namespace

std::span<const Operator> source_operators() { return kOperators; }

}  // namespace supple::onnx
