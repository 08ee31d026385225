// Operators that rearrange elements.
#include "ops/movement.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "onnx/operators.h"
#include "ops/math.h"
#include "ops/reductions.h"
#include "shape/bounds.h"

namespace supple::onnx {
namespace {

Shape as_shape(const Integers& numbers) { return {numbers.begin(), numbers.end()}; }

/// Works out the 0 and -1 of a reshape's target with tensor arithmetic, for a target that is data.
Value resolve_target(Value x, Value target, int64_t rank, bool zero_copies) {
  target = ops::reshape(ops::cast(target, DType::I64), {rank});
  if (zero_copies) {
    Shape copied = x.shape();
    copied.resize(rank, -2);  // There is nothing to copy beyond the input's rank, and no reshape takes -2.
    target = ops::where(ops::equal(target, 0), ops::sizes(x.graph(), {rank}, copied), target);
  }
  const Value open = ops::equal(target, -1);
  const Value others = ops::maximum(ops::reduce_product(ops::where(open, 1, target), {0}), 1);
  return ops::where(open, ops::size_like(target, product(x.shape())) / others, target);
}

Value reshape(NodeReader& node) {
  const bool zero_copies = !node.flag("allowzero");
  const Value x = node.input(0);
  const Value target = node.input(1);
  const std::vector<std::optional<Dim>> stated = node.known().partial_elements(target);
  Shape shape;
  for (int64_t axis = 0; axis < std::ssize(stated); ++axis) {
    if (!stated[axis]) {
      shape.push_back(read_element(resolve_target(x, target, std::ssize(stated), zero_copies), axis));
    } else {
      // A size that is computed from dimensions means itself, even when it comes to 0.
      shape.push_back(zero_copies && *stated[axis] == 0 ? x.size(axis) : *stated[axis]);
    }
  }
  return ops::reshape_inferring(x, shape);
}

Value squeeze(NodeReader& node) {
  const Value x = node.input(0);
  Integers axes = node.moved_integers("axes", 1, 13).value_or(Integers());
  if (!axes.empty()) return ops::squeeze(x, axes);
  Shape open;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim size = x.size(axis);
    if (size == 1) {
      axes.push_back(axis);
    } else if (may_equal(size, 1) && !node.graph().facts().at_most(2, size)) {
      open.push_back(size);
    }
  }
  if (!open.empty())
    throw Undecided("with no axes, the rank depends on which sizes are 1 in " + to_string(x.shape()), {},
                    open);
  return ops::squeeze(x, axes);
}

Value unsqueeze(NodeReader& node) {
  const std::optional<Integers> axes = node.moved_integers("axes", 1, 13);
  if (!axes) throw ModelError("the axes are missing");
  return ops::unsqueeze(node.input(0), *axes);
}

Value transpose(NodeReader& node) {
  const Value x = node.input(0);
  Integers reversed = ops::axis_range(0, x.rank());
  std::ranges::reverse(reversed);
  return ops::transpose(x, node.integers("perm", reversed));
}

Value slice(NodeReader& node) {
  Value x = node.input(0);
  const bool attributes = node.opset() < 10;
  const Shape starts = attributes ? as_shape(node.integers("starts")) : node.sizes(1);
  const Shape ends = attributes ? as_shape(node.integers("ends")) : node.sizes(2);
  const Integers axes = ops::normalize_axes(
      node.moved_integers("axes", 3, 10).value_or(ops::axis_range(0, std::ssize(starts))), x.rank());
  const Shape steps = !attributes && node.optional_input(4) ? node.sizes(4) : Shape(starts.size(), 1);
  expect(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
         "starts, ends, axes and steps must have the same length");
  for (size_t i = 0; i < axes.size(); ++i) x = ops::slice(x, axes[i], starts[i], ends[i], steps[i]);
  return x;
}

/// The sizes of a split's parts.
Shape split_sizes(NodeReader& node, const Dim& size) {
  const auto count = static_cast<int64_t>(node.output_count());
  expect(count > 0, "there are no outputs");
  if (node.opset() < 13 && node.has("split")) return as_shape(node.integers("split"));
  if (node.opset() >= 13 && node.optional_input(1) && product(node.input(1).shape()) != 0)
    return node.sizes(1);
  Shape parts(count, ceil_div(size, count));
  if (node.opset() >= 18) {
    expect(node.integer("num_outputs", count) == count, "num_outputs is not the number of outputs");
    parts.back() = size - parts.back() * (count - 1);
  }
  return parts;
}

Value split(NodeReader& node) {
  const Value x = node.input(0);
  const int64_t axis = node.integer("axis", 0);
  const Shape sizes = split_sizes(node, x.size(axis));
  expect(sizes.size() == node.output_count(),
         fmt::format("there are {} parts for {} outputs", sizes.size(), node.output_count()));
  const std::vector<Value> parts = ops::split(x, axis, sizes);
  for (size_t i = 1; i < parts.size(); ++i) node.set_output(i, parts[i]);
  return parts[0];
}

Value pad(NodeReader& node) {
  using enum ops::Border;
  const auto border = node.choice<std::optional<ops::Border>>(
      "mode", {{"constant", std::nullopt}, {"edge", Edge}, {"reflect", Reflect}, {"wrap", Wrap}});
  const Value x = node.input(0);
  const bool attributes = node.opset() < 11;
  const Shape amounts = attributes ? as_shape(node.integers("pads")) : node.sizes(1);
  Value fill = attributes ? ops::scalar_like(x, node.real("value", 0)) : node.optional_input(2);
  if (fill && product(fill.shape()) == 0) fill = {};
  const Integers axes = node.opset() >= 18 && node.optional_input(3)
                            ? ops::normalize_axes(node.constant_integers(3), x.rank())
                            : ops::axis_range(0, x.rank());
  expect(amounts.size() == 2 * axes.size(),
         fmt::format("there are {} pads for {} axes, and each axis needs two", amounts.size(), axes.size()));
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = amounts[i];
    after[axes[i]] = amounts[axes.size() + i];
  }
  return border ? ops::pad(x, before, after, *border) : ops::pad(x, before, after, fill);
}

Value center_crop_pad(NodeReader& node) {
  const Value x = node.input(0);
  const Shape target = node.sizes(1);
  const Integers axes = ops::normalize_axes(node.integers("axes", ops::axis_range(0, x.rank())), x.rank());
  expect(target.size() == axes.size(), "the shape needs a size for each axis");
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim growth = target[i] - x.size(axes[i]);
    // The odd element is added at the end, or removed from it.
    before[axes[i]] = floor_div(max(growth, 0), 2) - floor_div(max(-growth, 0), 2);
    after[axes[i]] = growth - before[axes[i]];
  }
  return ops::pad(x, before, after);
}

template <Value (*kMove)(Value, int64_t, ops::BlockOrder)>
Value move_blocks(NodeReader& node) {
  using enum ops::BlockOrder;
  const auto order = node.choice<ops::BlockOrder>("mode", {{"DCR", BlockMajor}, {"CRD", ChannelMajor}});
  return kMove(node.input(0), node.integer("blocksize"), order);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"CenterCropPad", 18, center_crop_pad},
    {"Concat", 4, [](NodeReader& node) { return ops::concat(node.all_inputs(), node.integer("axis")); }},
    {"DepthToSpace", 1, move_blocks<ops::depth_to_space>},
    {"Expand", 8, [](NodeReader& node) { return ops::expand(node.input(0), node.sizes(1)); }},
    {"Flatten", 1, [](NodeReader& node) { return ops::flatten_at(node.input(0), node.integer("axis", 1)); }},
    {"Pad", 2, pad},
    {"Reshape", 5, reshape},
    {"Slice", 1, slice},
    {"SpaceToDepth", 1, move_blocks<ops::space_to_depth>},
    {"Split", 2, split},
    {"Squeeze", 1, squeeze},
    {"Tile", 6, [](NodeReader& node) { return ops::tile(node.input(0), node.sizes(1)); }},
    {"Transpose", 1, transpose},
    {"Unsqueeze", 1, unsqueeze},
});

}  // namespace

std::span<const Operator> movement_operators() { return kOperators; }

}  // namespace supple::onnx
