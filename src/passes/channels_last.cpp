#include "passes/channels_last.h"

#include <algorithm>
#include <unordered_set>

#include "graph/reshaping.h"
#include "ops/basic.h"
#include "shape/bounds.h"

namespace supple::passes {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

/// Transposes, before a broadcast rather than after, so that a bias stays a small vector.
Value transpose_early(Value x, const Integers& order) {
  if (x.as<Broadcast>() == nullptr) return ops::transpose(x, order);
  return ops::broadcast_to(ops::transpose(x->operands[0], order), permute(x.shape(), order));
}

/// The primitive that does the same to operands transposed by `order`, or null if there is none.
std::unique_ptr<Primitive> transposed(Value old, const Integers& order) {
  const Integers new_axis = inverse(order);
  if (const auto* concat = old.as<Concat>()) return Concat(new_axis[concat->axis]).clone();
  if (const auto* gather = old.as<Gather>()) {
    const bool keeps_axes = old->operands.size() == 2 && old->operands[1].rank() == 1;
    return keeps_axes ? Gather(new_axis[gather->axis]).clone() : nullptr;
  }
  if (const auto* reduce = old.as<Reduce>()) {
    Integers axes = permute(new_axis, reduce->axes);
    std::ranges::sort(axes);
    return Reduce(reduce->op, axes).clone();
  }
  const bool has_an_entry_for_each_axis =
      old.as<Pad>() != nullptr || old.as<Slice>() != nullptr || old.as<WindowReduce>() != nullptr;
  if (!has_an_entry_for_each_axis && old.as<Elementwise>() == nullptr) return nullptr;
  std::unique_ptr<Primitive> primitive = old->primitive->clone();
  for (const Attribute& attribute : primitive->attributes()) {
    if (auto* const* shape = std::get_if<Shape*>(&attribute.field)) **shape = permute(**shape, order);
    if (auto* const* integers = std::get_if<Integers*>(&attribute.field))
      **integers = permute(**integers, order);
  }
  return primitive;
}

/// Adds a node with channels last. A reduction over all of space takes each line first: one over the channels
/// alone would have too few tasks, and each would read what every core wrote.
Value add_to_image(const Primitive& primitive, const std::vector<Value>& operands) {
  constexpr int64_t kFewPixels = 256;
  const Value image = operands[0];
  const auto* reduce = dynamic_cast<const Reduce*>(&primitive);
  if (reduce == nullptr || reduce->axes.size() < 2 || reduce->axes.back() == image.rank() - 1 ||
      is_half(image.dtype()) || is_at_most(product(permute(image.shape(), reduce->axes)), kFewPixels))
    return image.graph().add(primitive, operands);
  const Value lines = image.graph().add(Reduce(reduce->op, {reduce->axes.back()}), operands);
  return image.graph().add(Reduce(reduce->op, {reduce->axes.begin(), reduce->axes.end() - 1}), {lines});
}

}  // namespace

std::unique_ptr<Graph> keep_channels_last(const Graph& graph) {
  // The nodes of the new graph that are laid out as a convolution left them.
  std::unordered_set<int> images;
  const auto is_transposed_image = [&](Value value) {
    return value.as<Transpose>() != nullptr && images.contains(value->operands[0]->id);
  };
  return rewrite(graph, [&](Graph& into, Value old, std::vector<Value> operands) {
    if (const auto* transpose = old.as<Transpose>()) return ops::transpose(operands[0], transpose->order);
    const auto image = std::ranges::find_if(operands, is_transposed_image);
    const Integers order = image == operands.end() ? Integers() : image->as<Transpose>()->order;
    const std::unique_ptr<Primitive> primitive = order.empty() ? nullptr : transposed(old, inverse(order));
    if (!primitive) {
      const Value copy = into.add(*old->primitive, operands);
      const bool keeps_layout = old.as<Reshape>() != nullptr || old.as<Elementwise>() != nullptr;
      if (old.as<Conv>() != nullptr || (keeps_layout && images.contains(operands[0]->id)))
        images.insert(copy->id);
      return copy;
    }
    for (Value& operand : operands) {
      if (operand.rank() == std::ssize(order)) operand = transpose_early(operand, inverse(order));
    }
    const Value result = add_to_image(*primitive, operands);
    images.insert(result->id);
    return ops::transpose(result, order);
  });
}

}  // namespace supple::passes
