#include "passes/ungroup_channels.h"

#include <algorithm>

#include "ops/basic.h"
#include "ops/math.h"

namespace supple::passes {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

/// The image of which `value` groups the channels, or null.
Value image_behind(Value value) {
  if (value.as<Reshape>() == nullptr || value.rank() < 3) return {};
  const Value image = value->operands[0];
  if (image.rank() < 3 || image.size(0) != value.size(0)) return {};
  const int64_t channels = image.size(1).constant().value_or(0);
  const int64_t groups = value.size(1).constant().value_or(0);
  return groups > 0 && channels > groups && channels % groups == 0 ? image : Value();
}

/// `shape` with 1 for each axis after the channels or groups.
Shape without_space(Shape shape) {
  std::fill(shape.begin() + 2, shape.end(), 1);
  return shape;
}

Integers space_axes(int rank) {
  Integers axes;
  for (int axis = 2; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

/// A grouped operand in the shape of `image`, or null if that would move elements.
Value as_image(Value operand, Value image) {
  if (const Value own = image_behind(operand); own && own.shape() == image.shape()) return own;
  if (operand.as<Broadcast>() == nullptr) return {};
  const Value source = operand->operands[0];
  if (source.shape() != without_space(source.shape())) return {};
  Shape shape = without_space(image.shape());
  shape[0] = source.size(0);
  shape[1] = source.size(1);
  Value spread = ops::reshape(source, shape);
  if (source.size(1) != 1) {
    if (source.size(1) != operand.size(1)) return {};
    // Unlike a broadcast, a gather is stored, so the loops over the image read plain vectors of channels.
    const Value channel = ops::iota(image.graph(), image.size(1));
    const Value group = channel / ops::size_like(channel, floor_div(image.size(1), source.size(1)));
    spread = image.graph().add(Gather(1), {spread, group});
  }
  return ops::broadcast_to(spread, image.shape());
}

Value add_on_image(Value old, std::vector<Value> operands) {
  const auto grouped =
      std::ranges::find_if(operands, [](Value operand) { return static_cast<bool>(image_behind(operand)); });
  if (grouped == operands.end()) return {};
  const Value image = image_behind(*grouped);
  Graph& graph = image.graph();
  if (const auto* reduce = old.as<Reduce>()) {
    if (reduce->axes != space_axes(old.rank()) || is_half(old.dtype())) return {};
    const Value by_channel = graph.add(Reduce(reduce->op, space_axes(image.rank())), {image});
    const Value by_group =
        ops::reshape(by_channel, {old.size(0), old.size(1), floor_div(image.size(1), old.size(1))});
    return ops::reshape(graph.add(Reduce(reduce->op, {2}), {by_group}), old.shape());
  }
  for (Value& operand : operands) {
    operand = as_image(operand, image);
    if (!operand) return {};
  }
  return ops::reshape(graph.add(*old->primitive, operands), old.shape());
}

}  // namespace

std::unique_ptr<Graph> ungroup_channels(const Graph& graph) {
  std::vector<bool> follows_conv(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    follows_conv[node.id] =
        Value(&node).as<Conv>() != nullptr ||
        (Value(&node).as<Dot>() == nullptr &&
         std::ranges::any_of(node.operands, [&](Value operand) { return follows_conv[operand->id]; }));
  }
  return rewrite(graph, [&](Graph& /*into*/, Value old, const std::vector<Value>& operands) {
    if (!follows_conv[old->id]) return Value();
    if (const auto* reshape = old.as<Reshape>()) return ops::reshape(operands[0], reshape->shape);
    return old.as<Reduce>() != nullptr || old.as<Elementwise>() != nullptr ? add_on_image(old, operands)
                                                                           : Value();
  });
}

}  // namespace supple::passes
