// Operators that sort, or whose results have a size that depends on data.
#include "ops/selection.h"

#include <array>

#include "onnx/operators.h"
#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "reference/reference.h"

namespace supple::onnx {
namespace {

Value top_k(NodeReader& node) {
  node.ignore({"sorted"});
  const int64_t axis = node.integer("axis", -1);
  const bool largest = node.flag("largest", true);
  const Value x = node.input(0);
  const Dim count = node.opset() < 10 ? Dim(node.integer("k")) : node.size(1);
  const Value positions = ops::sorted_positions(x, axis, count, largest);
  node.set_output(1, positions);
  return ops::gather_elements(x, positions, axis);
}

/// Whether `x` repeats one constant that is not 0. Before Range, exporters counted by NonZero of ones.
bool is_all_true(Value x) {
  while (x.as<primitives::Broadcast>() != nullptr || x.as<primitives::Reshape>() != nullptr)
    x = x->operands[0];
  if (product(x.shape()) != 1) return false;
  const std::optional<Tensor> truth = reference::constant_value(ops::cast(x, DType::Bool));
  return truth && truth->at(0).integer != 0;
}

/// The row-major positions of the elements that are not 0. Their number is a constant if `x` is.
Value nonzero_positions(NodeReader& node, Value x) {
  if (is_all_true(x)) return ops::iota(node.graph(), product(x.shape()));
  const Value mask = ops::cast(x, DType::Bool);
  return ops::true_positions(mask, node.known().sizes(ops::count_true(mask))[0]);
}

Value non_zero(NodeReader& node) {
  const Value x = node.input(0);
  return ops::unravel(nonzero_positions(node, x), x.shape());
}

/// The input and its axis, for an operator that flattens the input where it names no axis.
std::pair<Value, int64_t> input_and_axis(NodeReader& node) {
  const Value x = node.input(0);
  if (node.has("axis")) return {x, ops::normalize_axis(node.integer("axis"), x.rank())};
  return {ops::reshape(x, {product(x.shape())}), 0};
}

Value compress(NodeReader& node) {
  const auto [x, axis] = input_and_axis(node);
  const Value condition = node.input(1);
  ops::expect_rank(condition, "the condition", 1, 1);
  expect(condition.dtype() == DType::Bool, "the condition must hold bools");
  const Value reaching = ops::narrow(condition, 0, 0, min(condition.size(0), x.size(axis)));
  return ops::gather(x, nonzero_positions(node, reaching), axis);
}

Value unique(NodeReader& node) {
  const auto [x, axis] = input_and_axis(node);
  const ops::Distinct distinct = ops::distinct_slices(x, axis, node.flag("sorted", true));
  node.set_output(1, distinct.firsts);
  node.set_output(2, distinct.inverse);
  node.set_output(3, distinct.counts);
  return ops::gather(x, distinct.firsts, axis);
}

/// Each box as its low corner and then its high one.
Value corners_of(Value boxes, bool centred) {
  ops::expect_rank(boxes, "the boxes", 3, 3);
  boxes.graph().facts().require_equal(boxes.size(2), 4, "a box must have 4 coordinates");
  const Value first = ops::narrow(boxes, 2, 0, 2);
  const Value second = ops::narrow(boxes, 2, 2, 2);
  if (centred) return ops::concat({first - second * 0.5, first + second * 0.5}, 2);
  return ops::concat({ops::minimum(first, second), ops::maximum(first, second)}, 2);
}

Value non_max_suppression(NodeReader& node) {
  // An empty tensor stands for an input that is left out.
  const auto given = [&](size_t position) {
    const Value value = node.optional_input(position);
    return value && product(value.shape()) != 0 ? value : Value();
  };
  const Value boxes = corners_of(node.input(0), node.flag("center_point_box"));
  // Exporters write INT64_MAX for no limit, which must stay out of the sizes, where it would overflow.
  const Dim most = given(2) ? node.size(2) : 0;
  const bool is_unlimited = most.constant().value_or(0) >= INT32_MAX;
  const Value most_overlap = given(3) ? given(3) : ops::scalar_like(boxes, 0);
  return ops::suppress_overlaps(boxes, node.input(1), is_unlimited ? boxes.size(1) : most, most_overlap,
                                given(4));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Compress", 9, compress},
    {"NonMaxSuppression", 10, non_max_suppression},
    {"NonZero", 9, non_zero},
    {"TopK", 1, top_k},
    {"Unique", 11, unique},
});

}  // namespace

std::span<const Operator> selection_operators() { return kOperators; }

}  // namespace supple::onnx
