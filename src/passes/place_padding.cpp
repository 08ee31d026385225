#include "passes/place_padding.h"

#include <algorithm>

#include "ops/basic.h"
#include "passes/views.h"

namespace supple::passes {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

/// Below this many channels, a tap is too short a run to pay for choosing its address.
constexpr int64_t kFewChannels = 8;

bool adds_zeros_around_image(Value value) {
  const auto* pad = value.as<Pad>();
  if (pad == nullptr || uniform_value(value->operands[1]).value_or(Scalar::of_integer(1)).integer != 0)
    return false;
  const auto is_margin = [&](const Shape& amounts) {
    return amounts.front() == 0 && amounts.back() == 0 &&
           std::ranges::all_of(amounts,
                               [&](const Dim& amount) { return value.graph().facts().at_most(0, amount); });
  };
  return is_margin(pad->before) && is_margin(pad->after);
}

}  // namespace

std::optional<Pad> take_padding(Conv& conv, Value image, Value weight) {
  Pad pad(Shape(image.rank(), 0), Shape(image.rank(), 0));
  for (int64_t axis = 0; axis < std::ssize(conv.before); ++axis) {
    const Dim span =
        (conv.sizes[axis] - 1) * conv.strides[axis] + (weight.size(axis + 1) - 1) * conv.dilations[axis] + 1;
    pad.before[axis + 1] = max(conv.before[axis], 0);
    pad.after[axis + 1] = max(span - conv.before[axis] - image.size(axis + 1), 0);
    conv.before[axis] = conv.before[axis] - pad.before[axis + 1];
  }
  const Shape nothing(image.rank(), 0);
  const Facts& facts = image.graph().facts();
  return facts.simplify(pad.before) == nothing && facts.simplify(pad.after) == nothing ? std::nullopt
                                                                                       : std::optional(pad);
}

std::unique_ptr<Graph> place_padding(const Graph& graph) {
  return rewrite(graph, [&](Graph& into, Value old, const std::vector<Value>& operands) {
    if (old.as<Conv>() == nullptr) return Value();
    Conv conv = *old.as<Conv>();
    Value image = operands[0];
    const Value weight = operands[1];
    if (adds_zeros_around_image(image)) {
      for (size_t axis = 0; axis < conv.before.size(); ++axis)
        conv.before[axis] = conv.before[axis] + image.as<Pad>()->before[axis + 1];
      image = image->operands[0];
    }
    if (weight.size(0) != 1 || !into.facts().at_most(image.size(-1), kFewChannels - 1))
      return into.add(conv, {image, weight});

    if (const std::optional<Pad> pad = take_padding(conv, image, weight))
      image = into.add(*pad, {image, ops::scalar_like(image, 0)});
    return into.add(conv, {image, weight});
  });
}

}  // namespace supple::passes
