// A transposed convolution is an ordinary one that computes each phase of the stride as a filter of its own,
// followed by interleaving the phases. Unlike spreading the input out with zeros, this wastes no arithmetic.
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/windows.h"

namespace supple::ops {
namespace {

/// Pads or crops one axis so that it has `count` elements, starting from its element `start`.
Value window_of(Value x, int64_t axis, const Dim& start, const Dim& count) {
  const Facts& facts = x.graph().facts();
  if (facts.at_most(0, start) && facts.at_most(start + count, x.size(axis)))
    return narrow(x, axis, start, count);
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  before[axis] = -start;
  after[axis] = start + count - x.size(axis);
  return pad(x, before, after);
}

/// Replaces `count` axes, from `axis` on, by others with the same product.
Value regroup(Value x, int64_t axis, int64_t count, const Shape& sizes) {
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis, shape.begin() + axis + count), sizes.begin(), sizes.end());
  return reshape(x, shape);
}

/// [channels, filters / groups, window...] to [filters * phases, channels / groups, taps...].
Value phase_filters(Value weight, int64_t groups, const Windows& windows) {
  const int64_t rank = std::ssize(windows.window);
  Shape merged = {weight.size(1) * groups, floor_div(weight.size(0), groups)};
  weight = regroup(weight, 0, 1, {groups, merged[1]});
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t at = 3 + (2 * axis);
    const int64_t stride = windows.strides[axis];
    const int64_t dilation = windows.dilations[axis];
    const Value spaced = window_of(unsqueeze(weight, {at + 1}), at + 1, 0, dilation);
    const Value dilated = regroup(spaced, at, 2, {weight.size(at) * dilation});
    const Dim taps = ceil_div(windows.span(axis), stride);
    weight = flip(regroup(window_of(dilated, at, 0, taps * stride), at, 1, {taps, stride}), at);
    merged[0] = merged[0] * stride;
    merged.push_back(taps);
  }
  Integers order = {0, 2};
  for (int64_t axis = 0; axis < rank; ++axis) order.push_back(4 + (2 * axis));
  order.push_back(1);
  for (int64_t axis = 0; axis < rank; ++axis) order.push_back(3 + (2 * axis));
  return reshape(transpose(weight, order), merged);
}

/// [batch, filters * phases, sizes...] to [batch, filters, sizes * strides...].
Value interleave_phases(Value x, const Dim& filters, const Integers& strides) {
  const int64_t rank = std::ssize(strides);
  Shape phases = {filters};
  Shape merged = {x.size(0), filters};
  Integers order = {0, 1};
  for (int64_t axis = 0; axis < rank; ++axis) {
    phases.emplace_back(strides[axis]);
    merged.push_back(x.size(axis + 2) * strides[axis]);
    order.insert(order.end(), {2 + rank + axis, 2 + axis});
  }
  return reshape(transpose(regroup(x, 1, 1, phases), order), merged);
}

}  // namespace

Value transposed_conv(Value x, Value weight, Value bias, int64_t groups, const Windows& windows) {
  windows.check(x);
  expect_rank(weight, "the weight", x.rank(), x.rank());
  expect(groups > 0, "the number of groups must be positive");
  Facts& facts = x.graph().facts();
  const Shape weight_shape = weight.shape();
  require_same_shape({weight_shape.begin() + 2, weight_shape.end()}, windows.window, facts);

  const Value filters = phase_filters(widen(weight), groups, windows);
  const Integers ones(x.rank() - 2, 1);
  Windows full{{}, ones, ones, {}, {}};
  Shape starts;
  for (int axis = 0; axis < x.rank() - 2; ++axis) {
    // Whole strides that the padding would crop are not computed, as long as some window is left.
    const int64_t stride = windows.strides[axis];
    const Dim margin = filters.size(axis + 2) - 1;
    const auto strides_in = [&](const Dim& cropped, const Dim& most) {
      return cropped.is_constant() ? clamp(floor_div(cropped, stride), 0, most) : Dim(0);
    };
    const Dim front = strides_in(windows.before[axis], margin);
    const Dim back =
        strides_in((margin + 1) * stride - windows.span(axis) + windows.after[axis], margin - front);
    full.window.push_back(margin + 1);
    full.before.push_back(margin - front);
    full.after.push_back(margin - back);
    starts.push_back(windows.before[axis] - front * stride);
  }
  Value result =
      interleave_phases(conv(widen(x), filters, {}, groups, full), weight.size(1) * groups, windows.strides);
  for (int axis = 0; axis < x.rank() - 2; ++axis) {
    const Dim count = windows.extent(axis, x.size(axis + 2)) - windows.before[axis] - windows.after[axis];
    facts.require_at_most(0, count, Message("the padding leaves the negative size ") << count);
    result = window_of(result, axis + 2, starts[axis], count);
  }
  if (!bias) return cast(result, x.dtype());
  require_same_shape(bias.shape(), {result.size(1)}, facts);
  return cast(result + along_axis(widen(bias), 1, x.rank()), x.dtype());
}

}  // namespace supple::ops
