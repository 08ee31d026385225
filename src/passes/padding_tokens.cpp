#include "passes/padding_tokens.h"

#include <algorithm>

#include "graph/reshaping.h"
#include "ops/basic.h"

namespace supple::passes::padding {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

Dim flat_stride(const Shape& shape, const Digit& digit) {
  return digit.stride * product(std::span(shape).subspan(digit.axis + 1));
}

std::optional<Digit> reshaped(const Digit& digit, const Dim& extent, const Shape& from, const Shape& to) {
  for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
    const std::optional<Dim> stride = exact_div(flat_stride(from, digit), flat_stride(to, {axis}));
    if (stride && exact_div(to[axis], *stride * extent)) return Digit{axis, *stride};
  }
  return std::nullopt;
}

std::optional<int64_t> gathered_axis(Value node, size_t operand, int64_t axis) {
  const int64_t first = node.as<Gather>()->axis;
  const int64_t indexed = std::ssize(node->operands) - 1;
  if (operand != 0) return first + axis;
  if (axis < first) return axis;
  return axis < first + indexed ? std::nullopt : std::optional(axis - indexed + node->operands[1].rank());
}

/// The axis of the result that is this axis of an operand, element for element.
std::optional<int64_t> carried_axis(Value node, size_t operand, int64_t axis) {
  const Value from = node->operands[operand];
  const auto kept_if = [&](bool condition) { return condition ? std::optional(axis) : std::nullopt; };
  if (node.as<Elementwise>() != nullptr) return axis;
  if (node.as<Gather>() != nullptr) return gathered_axis(node, operand, axis);
  if (node.as<Broadcast>() != nullptr) return kept_if(node.size(axis) == from.size(axis));
  if (const auto* transpose = node.as<Transpose>()) return inverse(transpose->order)[axis];
  if (const auto* reduce = node.as<Reduce>()) return kept_if(std::ranges::count(reduce->axes, axis) == 0);
  if (const auto* scan = node.as<Scan>()) return kept_if(axis != scan->axis);
  if (const auto* concat = node.as<Concat>()) return kept_if(axis != concat->axis);
  if (const auto* pad = node.as<Pad>()) return kept_if(pad->before[axis] == 0 && pad->after[axis] == 0);
  if (const auto* slice = node.as<Slice>())
    return kept_if(slice->starts[axis] == 0 && slice->steps[axis] == 1 && node.size(axis) == from.size(axis));
  if (node.as<Dot>() == nullptr || axis == from.rank() - (operand == 0 ? 1 : 2)) return std::nullopt;
  return axis + node.rank() - from.rank();
}

}  // namespace

TokenAxes Grid::axes(const Digit& sequence, const Digit& position) const {
  return {batch == 1 ? Digit{position.axis, position.stride * length} : sequence, position};
}

std::optional<TokenAxes> Grid::leading_axes(const Shape& shape) const {
  if (shape.size() < 2) return std::nullopt;
  if (shape[0] == batch && shape[1] == length) return axes({0}, {1});
  const bool is_length_first = !length.is_constant() && shape[0] == length && shape[1] == batch;
  return is_length_first ? std::optional(axes({1}, {0})) : std::nullopt;
}

std::optional<TokenAxes> Grid::follow(const TokenAxes& axes, Value node, size_t operand) const {
  const auto moved = [&](const Digit& digit, const Dim& extent) -> std::optional<Digit> {
    if (node.as<Reshape>() != nullptr)
      return reshaped(digit, extent, node->operands[0].shape(), node.shape());
    const std::optional<int64_t> axis = carried_axis(node, operand, digit.axis);
    return axis ? std::optional(Digit{*axis, digit.stride}) : std::nullopt;
  };
  const std::optional<Digit> position = moved(axes.position, length);
  const std::optional<Digit> sequence = batch == 1 ? position : moved(axes.sequence, batch);
  return position && sequence ? std::optional(this->axes(*sequence, *position)) : std::nullopt;
}

Shape Grid::packed_shape(Shape shape, const TokenAxes& axes, const Dim& tokens) const {
  shape[axes.sequence.axis] = exact_div(shape[axes.sequence.axis], batch).value();
  shape[axes.position.axis] = exact_div(shape[axes.position.axis], length).value() * tokens;
  return shape;
}

bool Grid::is_batch_first(const TokenAxes& axes) const {
  if (axes.sequence.axis != axes.position.axis) return axes.sequence.axis < axes.position.axis;
  return exact_div(axes.sequence.stride, axes.position.stride * length).has_value();
}

Shape Grid::around(const Shape& shape, const TokenAxes& axes) const {
  const bool batch_first = is_batch_first(axes);
  const Dim outer = flat_stride(shape, batch_first ? axes.sequence : axes.position);
  const Dim inner = flat_stride(shape, batch_first ? axes.position : axes.sequence);
  return {exact_div(product(shape), outer * (batch_first ? batch : length)).value(),
          exact_div(outer, inner * (batch_first ? length : batch)).value(), inner};
}

Value Grid::spread(Value per_token, const Shape& shape, const TokenAxes& axes) const {
  const Value ordered = is_batch_first(axes) ? per_token : ops::transpose(per_token, {1, 0});
  // Only the axes that hold a digit need their full size.
  Shape narrow(shape.size(), 1);
  for (const int64_t axis : {axes.sequence.axis, axes.position.axis}) narrow[axis] = shape[axis];
  const Shape others = around(narrow, axes);
  const Value apart = ops::reshape(ordered, {1, ordered.size(0), 1, ordered.size(1), 1});
  return ops::reshape(
      ops::broadcast_to(apart, {others[0], ordered.size(0), others[1], ordered.size(1), others[2]}), narrow);
}

}  // namespace supple::passes::padding
