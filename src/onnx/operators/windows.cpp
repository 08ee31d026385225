// Convolution and pooling.
#include "ops/windows.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "onnx/operators.h"
#include "onnx/operators/window_attributes.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/reductions.h"
#include "ops/sampling.h"

namespace supple::onnx {
namespace {

/// The attributes that convolution and pooling share. An empty list stands for the default.
ops::Windows read_windows(NodeReader& node, const Shape& window) {
  using enum ops::Windows::Padding;
  const size_t rank = window.size();
  const auto list = [&](std::string_view name, size_t length, int64_t fallback) {
    const Integers stated = node.integers(name, Integers());
    expect(stated.empty() || stated.size() == length,
           fmt::format("{} must have {} elements, not {}", name, length, stated.size()));
    return stated.empty() ? Integers(length, fallback) : stated;
  };
  Integers pads = list("pads", 2 * rank, 0);
  expect(std::ranges::all_of(pads, [](int64_t amount) { return amount >= 0; }), "pads cannot be negative");
  if (node.text("auto_pad", "") == "VALID") pads.assign(2 * rank, 0);
  const auto middle = pads.begin() + std::ssize(window);
  return {window,
          list("strides", rank, 1),
          list("dilations", rank, 1),
          {pads.begin(), middle},
          {middle, pads.end()},
          node.choice<ops::Windows::Padding>("auto_pad", {{"NOTSET", Stated},
                                                          {"", Stated},
                                                          {"VALID", Stated},
                                                          {"SAME_UPPER", SameUpper},
                                                          {"SAME_LOWER", SameLower}})};
}

Value conv(NodeReader& node) {
  return ops::conv(node.input(0), node.input(1), node.optional_input(2), node.integer("group", 1),
                   filter_windows(node, node.input(1)));
}

Value conv_transpose(NodeReader& node) {
  using enum ops::Windows::Padding;
  const Value x = node.input(0);
  ops::Windows windows = filter_windows(node, node.input(1));
  windows.check(x);
  const size_t rank = windows.window.size();
  const Integers added = node.integers("output_padding", Integers(rank, 0));
  const Integers stated = node.integers("output_shape", Integers());
  expect(added.size() == rank && (stated.empty() || stated.size() == rank || stated.size() == rank + 2),
         "output_padding and output_shape need an element for each spatial axis");
  for (size_t axis = 0; axis < rank; ++axis) {
    if (!stated.empty() || windows.padding != Stated) {
      const Dim size = x.shape()[axis + 2];
      const Dim count = stated.empty() ? size * windows.strides[axis] : stated[stated.size() - rank + axis];
      const Dim total = windows.extent(axis, size) + added[axis] - count;
      // A result that is longer than the windows reach grows at its end.
      windows.before[axis] = max(windows.padding == SameUpper ? floor_div(total, 2) : ceil_div(total, 2), 0);
      windows.after[axis] = total - windows.before[axis];
    }
    windows.after[axis] = windows.after[axis] - added[axis];
  }
  windows.padding = Stated;
  return ops::transposed_conv(x, node.input(1), node.optional_input(2), node.integer("group", 1), windows);
}

Value deform_conv(NodeReader& node) {
  expect(!node.has("auto_pad"), "the operator has no attribute \"auto_pad\"");
  const ops::Deformation deformation = {node.integer("offset_group", 1), node.input(2),
                                        node.optional_input(4)};
  return ops::deformable_conv(node.input(0), node.input(1), node.optional_input(3), node.integer("group", 1),
                              filter_windows(node, node.input(1)), deformation);
}

Value col_to_im(NodeReader& node) {
  expect(!node.has("auto_pad"), "the operator has no attribute \"auto_pad\"");
  const Shape sizes = node.sizes(1);
  return ops::fold_windows(node.input(0), sizes, read_windows(node, node.sizes(2)));
}

/// Renumbers row-major positions in `shape` so that the spatial axes run in column-major order.
Value to_column_major(Value position, const Shape& shape) {
  Value rest = position;
  Value spatial = ops::scalar_like(position, 0);
  for (size_t axis = shape.size(); axis-- > 2;) {
    const Value size = ops::size_like(position, shape[axis]);
    const Value subscript = ops::elementwise(ScalarOp::Rem, {rest, size});
    spatial = spatial * size + subscript;
    rest = rest / size;
  }
  return rest * ops::size_like(position, product(std::span(shape).subspan(2))) + spatial;
}

Value max_pool(NodeReader& node) {
  const ops::Windows windows = pool_windows(node);
  const bool column_major = node.flag("storage_order");
  const Value x = node.input(0);
  if (node.wants_output(1)) {
    const Value positions = ops::max_pool_positions(x, windows);
    node.set_output(1, column_major ? to_column_major(positions, x.shape()) : positions);
  }
  return ops::max_pool(x, windows);
}

Value max_unpool(NodeReader& node) {
  const ops::Windows windows = pool_windows(node);
  const Value x = node.input(0);
  windows.check(x);
  Shape shape = x.shape();
  for (size_t axis = 0; axis < windows.window.size(); ++axis)
    shape[axis + 2] = windows.extent(axis, shape[axis + 2]) - windows.before[axis] - windows.after[axis];
  if (node.optional_input(2)) shape = node.sizes(2);
  expect(std::ssize(shape) == x.rank(), "output_shape needs an element for each axis");
  return ops::max_unpool(x, node.input(1), shape);
}

Value average_pool(NodeReader& node) {
  const ops::Windows windows = pool_windows(node);
  return ops::average_pool(node.input(0), windows, node.flag("count_include_pad"));
}

Value lp_pool(NodeReader& node) {
  const ops::Windows windows = pool_windows(node);
  return ops::norm_pool(node.input(0), windows, static_cast<double>(node.integer("p", 2)));
}

Integers spatial_axes(Value x) {
  ops::expect_rank(x, "the input", 2);
  return ops::axis_range(2, x.rank());
}

template <Value (*kReduce)(Value, const Integers&)>
Value global_pool(NodeReader& node) {
  return kReduce(node.input(0), spatial_axes(node.input(0)));
}

Value global_lp_pool(NodeReader& node) {
  return ops::reduce_norm(node.input(0), spatial_axes(node.input(0)),
                          static_cast<double>(node.integer("p", 2)));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"AveragePool", 1, average_pool},
    {"Col2Im", 18, col_to_im},
    {"Conv", 1, conv},
    {"ConvTranspose", 1, conv_transpose},
    {"DeformConv", 19, deform_conv},
    {"GlobalAveragePool", 1, global_pool<ops::reduce_mean>},
    {"GlobalLpPool", 2, global_lp_pool},
    {"GlobalMaxPool", 1, global_pool<ops::reduce_max>},
    {"LpPool", 2, lp_pool},
    {"MaxPool", 1, max_pool},
    {"MaxUnpool", 9, max_unpool},
});

}  // namespace

ops::Windows pool_windows(NodeReader& node) {
  const Integers window = node.integers("kernel_shape");
  ops::Windows windows = read_windows(node, {window.begin(), window.end()});
  windows.round_up = node.flag("ceil_mode") && node.text("auto_pad", "") != "VALID";
  return windows;
}

ops::Windows filter_windows(NodeReader& node, Value weight) {
  ops::expect_rank(weight, "the weight", 3);
  const Integers stated = node.integers("kernel_shape", Integers());
  const Shape shape = weight.shape();
  return read_windows(
      node, stated.empty() ? Shape(shape.begin() + 2, shape.end()) : Shape(stated.begin(), stated.end()));
}

std::span<const Operator> window_operators() { return kOperators; }

}  // namespace supple::onnx
