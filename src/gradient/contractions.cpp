#include "gradient/contractions.h"

#include <algorithm>

#include "language/parts.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/windows.h"

namespace supple::gradient {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

Value swapped(Value x) { return ops::move_axis(x, -1, -2); }
Value dot(Value a, Value b) { return a.graph().add(Dot(), {a, b}); }

/// Whether the matrices are views of their transposes, perhaps scaled.
bool lies_transposed(Value x) {
  if (const auto* transpose = x.as<Transpose>()) return transpose->order[x.rank() - 2] == x.rank() - 1;
  if (x.as<Elementwise>() == nullptr && x.as<Reshape>() == nullptr) return false;
  const Value source = x->operands[0];
  return source.rank() >= 2 && source.size(-1) == x.size(-1) && lies_transposed(source);
}

/// The gradient `left * right` of `operand`, computed in the order in which that lies in memory.
Value product_like(Value operand, Value left, Value right) {
  if (left.rank() == right.rank() && lies_transposed(operand))
    return swapped(dot(swapped(right), swapped(left)));
  return dot(left, right);
}

Value as_matrix(Value x) { return ops::flatten_at(x, x.rank() - 1); }

/// The convolution's windows, padded at the end by as much as the last one overhangs.
ops::Windows windows_of(Value node) {
  const Conv& conv = *node.as<Conv>();
  const Shape weight = node->operands[1].shape();
  ops::Windows windows{{weight.begin() + 1, weight.end() - 2}, conv.strides, conv.dilations, conv.before, {}};
  for (size_t axis = 0; axis < conv.sizes.size(); ++axis) {
    const Dim size = node->operands[0].size(static_cast<int64_t>(axis) + 1);
    windows.after.push_back(windows.extent(axis, conv.sizes[axis]) - conv.before[axis] - size);
  }
  return windows;
}

Value of_image(Value node, Value gradient) {
  const Value weight = ops::widen(node->operands[1]);
  const Dim groups = weight.size(0);
  Shape merged = gradient.shape();
  merged.pop_back();
  merged.back() = groups * weight.size(-1);
  const Value by_filter = ops::move_axis(ops::move_axis(weight, -1, 1), -1, 2);
  Shape filters = by_filter.shape();
  filters.erase(filters.begin());
  filters[0] = merged.back();
  const Value image =
      ops::transposed_conv(ops::move_axis(ops::reshape(gradient, merged), -1, 1),
                           ops::reshape(by_filter, filters), {}, groups.constant_term(), windows_of(node));
  return ops::move_axis(image, 1, -1);
}

/// The image is padded first, so that tiles read it where it lies. The result is computed as [window...,
/// groups, c, f], whose last axis is contiguous in the operands even where each group has one channel.
Value of_weight(Value node, Value gradient) {
  Graph& graph = node.graph();
  const ops::Windows windows = windows_of(node);
  const size_t space = windows.window.size();
  Shape before(space + 2, 0);
  Shape after = before;
  for (size_t axis = 0; axis < space; ++axis) {
    before[axis + 1] = windows.before[axis];
    after[axis + 1] = max(windows.after[axis], 0);
  }
  const Value image = ops::pad(ops::widen(node->operands[0]), before, after);
  Shape shape = node->operands[1].shape();
  std::rotate(shape.begin(), shape.begin() + 1, shape.end() - 2);

  auto [statement, at] = statement_over("y", shape);
  const Shape results = gradient.shape();
  std::vector<Dim> place = make_indices({results.begin(), results.end() - 2}, statement.reduced, "k");
  std::vector<Dim> pixel = {place[0]};
  for (size_t axis = 0; axis < space; ++axis)
    pixel.push_back(place[axis + 1] * windows.strides[axis] + at[axis] * windows.dilations[axis]);
  pixel.push_back(at[space] * shape[space + 1] + at[space + 1]);
  place.insert(place.end(), {at[space], at[space + 2]});
  const DType dtype = gradient.dtype();
  statement.reduction = ScalarOp::Add;
  statement.value = read("x", dtype, to_exprs(pixel)) * read("g", dtype, to_exprs(place));

  Definition definition;
  definition.kernel = {"conv_gradient",
                       {{"x", {dtype, image.shape()}}, {"g", {dtype, results}}},
                       {{"y", {dtype, shape}}},
                       {},
                       {statement},
                       {}};
  definition.facts = graph.facts().inherited();
  language::Site site{definition, graph, {}, {{"x", image}, {"g", gradient}}};
  return ops::move_axis(language::lower_statement(statement, site), -3, 0);
}

}  // namespace

Value of_dot(Value node, Value gradient, size_t operand) {
  const Value a = ops::widen(node->operands[0]);
  const Value b = ops::widen(node->operands[1]);
  if (operand == 0) return product_like(a, gradient, swapped(b));
  if (b.rank() > 2) return product_like(b, swapped(a), gradient);
  return product_like(b, swapped(as_matrix(a)), as_matrix(gradient));
}

bool is_usual_conv(Value node) {
  if (node.as<Conv>() == nullptr || node->operands[0].rank() == 2) return false;
  return node.size(-2).is_constant() && std::ranges::all_of(windows_of(node).window, [&](const Dim& taps) {
           return node.graph().facts().at_most(1, taps);
         });
}

Value of_conv(Value node, Value gradient, size_t operand) {
  return operand == 0 ? of_image(node, gradient) : of_weight(node, gradient);
}

}  // namespace supple::gradient
