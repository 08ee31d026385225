#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/limits.h"
#include "graph/lowering.h"
#include "graph/reshaping.h"
#include "reference/cost.h"
#include "reference/reference.h"
#include "reference/weight_arithmetic.h"

namespace supple::reference {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

Tensor pack(const Tensor& source, const Integers& shape) {
  const int64_t width = shape[3];
  const int64_t columns = source.shape()[2];
  Tensor packed(source.dtype(), shape);
  if (columns % width != 0) std::memset(packed.data(), 0, packed.bytes());
  const Integers& to = packed.strides();
  for (int64_t panel = 0; panel < shape[1]; ++panel) {
    const Integers part = {shape[0], shape[2], std::min(width, columns - (panel * width))};
    source.view(part, source.strides(), panel * width * source.strides()[2])
        .copy_to(packed.view(part, {to[0], to[2], 1}, panel * to[1]));
  }
  return packed;
}

/// Nothing unless it stays inside the operand.
std::optional<Tensor> view_of(const Slice& slice, const Tensor& x, const Integers& shape,
                              const Bindings& sizes) {
  const Integers& strides = x.strides();
  int64_t offset = 0;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const std::optional<int64_t> start = substitute(slice.starts[axis], sizes).constant();
    if (!start || slice.steps[axis] != 1 || *start < 0 || shape[axis] > x.shape()[axis] - *start)
      return std::nullopt;
    offset += *start * strides[axis];
  }
  return x.view(shape, strides, offset);
}

/// The result of a primitive that only changes strides or copies runs. Weights take these paths, and are
/// large.
std::optional<Tensor> rearrange(Value value, const Tensor& x, const Bindings& sizes) {
  const Integers shape = bound_shape(value.shape(), sizes);
  if (const auto* transpose = value.as<Transpose>())
    return x.view(shape, permute(x.strides(), transpose->order));
  if (value.as<Pack>() != nullptr) return pack(x, shape);
  if (const auto* slice = value.as<Slice>()) return view_of(*slice, x, shape, sizes);
  if (value.as<Broadcast>() != nullptr) {
    Integers strides = x.strides();
    for (int axis = 0; axis < x.rank(); ++axis) strides[axis] *= x.shape()[axis] == 1 ? 0 : 1;
    return x.view(shape, strides);
  }
  if (value.as<Reshape>() == nullptr) return std::nullopt;
  // Adding or dropping axes of size 1 keeps the other strides.
  Integers strides(shape.size(), 0);
  int from = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    while (from < x.rank() && x.shape()[from] == 1) ++from;
    if (from == x.rank() || x.shape()[from] != shape[axis])
      return x.dense().view(shape, dense_strides(shape));
    strides[axis] = x.strides()[from++];
  }
  return x.view(shape, strides);
}

/// A node and all that it depends on, by id.
using Ancestry = std::map<int, Value>;

std::optional<Ancestry> foldable_ancestry(Value value, const Folded& known = {}) {
  Ancestry needed = {{value->id, value}};
  for (std::vector<Value> pending = {value}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    if (known.contains(next->id)) continue;
    if (!is_foldable(next)) return std::nullopt;
    for (const Value& operand : next->operands) {
      if (needed.emplace(operand->id, operand).second) pending.push_back(operand);
    }
  }
  return needed;
}

bool is_affordable(const Ancestry& nodes) {
  constexpr double kStepsForEachWeight = 64;
  double allowance = limits::kFoldedSteps;
  for (const auto& [id, node] : nodes) {
    const auto* constant = node.as<Constant>();
    allowance += constant != nullptr ? kStepsForEachWeight * static_cast<double>(constant->value.count())
                                     : -steps_to_compute(node);
  }
  return allowance >= 0;
}

Tensor compute_last(const Ancestry& nodes, const Folded& known = {}) {
  Folded values;
  for (const auto& [id, node] : nodes) {
    if (const auto found = known.find(id); found != known.end()) {
      values[id] = found->second;
      continue;
    }
    std::vector<Tensor> operands;
    for (const Value& operand : node->operands) operands.push_back(values[operand->id]);
    try {
      const std::optional<Tensor> quick = compute_on_weights(node, operands);
      values[id] = quick ? *quick : run(node, operands, {});
    } catch (const InputError& error) {
      throw ModelError(error.what());  // No input is involved, so the model is at fault.
    }
  }
  return values[nodes.rbegin()->first];
}

}  // namespace

Integers bound_shape(const Shape& shape, const Bindings& sizes) {
  Integers result;
  for (const Dim& size : shape) result.push_back(substitute(size, sizes).constant_term());
  return result;
}

Tensor run(Value value, const std::vector<Tensor>& operands, const Bindings& sizes, Mode mode, Noise* noise) {
  if (const auto* constant = value.as<Constant>()) return constant->value;
  if (operands.size() == 1) {
    if (auto moved = rearrange(value, operands[0], sizes)) return *moved;
  }
  return run(kernel_of(value), operands, sizes, mode, noise)[0];
}

bool is_foldable(Value value) { return !value->varies && is_of_fixed_size(value); }

bool is_of_fixed_size(Value value) {
  if (!constant_shape(value.shape())) return false;
  return std::ranges::all_of(value->primitive->read_attributes(), [&](const Attribute& attribute) {
    auto* const* shape = std::get_if<Shape*>(&attribute.field);
    return shape == nullptr || constant_shape(value.graph().facts().simplify(**shape));
  });
}

std::optional<Tensor> constant_value(Value value) {
  const std::optional<Ancestry> needed = foldable_ancestry(value);
  return needed && is_affordable(*needed) ? std::optional(compute_last(*needed)) : std::nullopt;
}

Tensor fold(Value value, const Folded& known) {
  const std::optional<Ancestry> needed = foldable_ancestry(value, known);
  if (!needed) SUPPLE_BUG("a value that is folded depends on more than constants");
  return compute_last(*needed, known);
}

}  // namespace supple::reference
