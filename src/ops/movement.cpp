#include "ops/movement.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "graph/reshaping.h"
#include "ops/indexing.h"
#include "ops/math.h"

namespace supple::ops {
namespace {

/// No axis is this long, so bounds and steps beyond it are sentinels. Sums of a few do not overflow.
constexpr int64_t kBeyondAnySize = int64_t{1} << 56;

/// The stretch of an axis that a slice steps through.
struct Run {
  Dim first;
  Dim length;

  /// A sentinel stride selects one element at most. It must stay out of the sizes, where it would overflow.
  Dim count(const Dim& stride) const {
    return stride == kBeyondAnySize ? min(length, 1) : ceil_div(length, stride);
  }
};

/// A slice's bound as a position that is not yet clamped. A sentinel lands just outside the axis.
Dim slice_position(const Dim& bound, const Dim& size, const Facts& facts) {
  if (bound.is_constant() && bound.constant_term() >= kBeyondAnySize) return size;
  if (bound.is_constant() && bound.constant_term() <= -kBeyondAnySize) return -1;
  return wrap_index(bound, size, facts);
}

// A bound is clamped only on the side where it could select too much: fewer clamps give simpler sizes.

Run forward_run(const Dim& start, const Dim& end, const Dim& size, const Facts& facts) {
  const Dim first = facts.simplify(max(start, 0));
  return {first, facts.simplify(max(facts.simplify(min(end, size)) - first, 0))};
}

Run backward_run(const Dim& start, const Dim& end, const Dim& size, const Facts& facts) {
  const Dim first = facts.at_most(size - 1, start) ? size - 1 : facts.simplify(clamp(start, 0, size - 1));
  return {first, facts.simplify(max(first - facts.simplify(max(end, -1)), 0))};
}

/// The position within an axis of `size` elements that stands for `position`, which may lie outside it.
Value fold_position(Value position, const Dim& size, Border border) {
  if (border == Border::Edge) return minimum(maximum(position, 0), size_like(position, size - 1));
  const Value period = size_like(position, max(border == Border::Wrap ? size : 2 * size - 2, 1));
  const Value phase = floor_mod(position, period);
  return border == Border::Wrap ? phase : minimum(phase, period - phase);
}

void expect_amounts(Value x, const Shape& before, const Shape& after) {
  expect(std::ssize(before) == x.rank() && std::ssize(after) == x.rank(),
         "padding needs two amounts for each axis");
}

void expect_blocks(Value x, int64_t block) {
  expect_rank(x, "the input", 4, 4);
  expect(block > 0, "the block size must be positive");
}

/// Orders [n, block, block, c, h, w] or [n, c, block, block, h, w] as [n, c, h, block, w, block].
Integers blocks_to_space(BlockOrder order) {
  return order == BlockOrder::BlockMajor ? Integers{0, 3, 4, 1, 5, 2} : Integers{0, 1, 4, 2, 5, 3};
}

}  // namespace

Integers axis_range(int64_t first, int64_t end) {
  Integers axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Integers normalize_axes(const Integers& axes, int rank) {
  Integers result;
  for (const int64_t axis : axes) {
    const int64_t position = normalize_axis(axis, rank);
    expect(std::ranges::count(result, position) == 0, fmt::format("axis {} is named twice", position));
    result.push_back(position);
  }
  return result;
}

void expect_rank(Value x, const std::string& what, int least, int most) {
  if (x.rank() >= least && x.rank() <= most) return;
  std::string wanted = std::to_string(least);
  if (most != least) wanted += most == INT32_MAX ? " or more" : " to " + std::to_string(most);
  expect(false, Message(what) << " must have rank " << wanted << ", but has the shape " << x.shape());
}

Value reshape_inferring(Value x, Shape shape) {
  const auto open = std::ranges::find(shape, Dim(-1));
  if (open == shape.end()) return reshape(x, shape);
  Facts& facts = x.graph().facts();
  const Message message = Message("cannot reshape ") << x.shape() << " to " << shape;
  *open = 1;
  for (const Dim& size : shape) facts.require_at_most(0, size, message);
  const Dim total = product(x.shape());
  const Dim others = product(facts.simplify(shape));
  expect(others != 0, message);
  const std::optional<Dim> exact = exact_div(total, others);
  *open = exact ? *exact : floor_div(total, others);
  facts.require_equal(total, others * *open, message);
  return reshape(x, shape);
}

Value flatten_at(Value x, int64_t axis) {
  if (axis != x.rank()) axis = normalize_axis(axis, x.rank());
  const Shape shape = x.shape();
  return reshape(x, {product(std::span(shape).first(axis)), product(std::span(shape).subspan(axis))});
}

Value squeeze(Value x, const Integers& axes) {
  const Integers dropped = normalize_axes(axes, x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim size = x.size(axis);
    if (std::ranges::count(dropped, axis) == 0) {
      shape.push_back(size);
    } else if (size != 1) {
      x.graph().facts().require_equal(size, 1,
                                      Message("cannot squeeze axis ") << axis << " of " << x.shape());
    }
  }
  return reshape(x, shape);
}

Value unsqueeze(Value x, const Integers& axes) {
  Integers added = normalize_axes(axes, x.rank() + static_cast<int>(axes.size()));
  std::ranges::sort(added);
  Shape shape = x.shape();
  for (const int64_t axis : added) shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Value along_axis(Value vector, int64_t axis, int rank) {
  expect_rank(vector, "a vector", 1, 1);
  Shape shape(rank, 1);
  shape[normalize_axis(axis, rank)] = vector.size(0);
  return reshape(vector, shape);
}

Value move_axis(Value x, int64_t from, int64_t to) {
  from = normalize_axis(from, x.rank());
  Integers order = axis_range(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + normalize_axis(to, x.rank()), from);
  return transpose(x, order);
}

Value expand(Value x, const Shape& shape) {
  Facts& facts = x.graph().facts();
  for (const Dim& size : shape) facts.require_at_most(0, size, Message("cannot expand to ") << shape);
  return broadcast_to(x, broadcast_shapes(x.shape(), shape, facts));
}

Value tile(Value x, const Shape& repeats) {
  const Message message = Message("cannot repeat ") << x.shape() << " by " << repeats;
  expect(std::ssize(repeats) == x.rank(), message);
  Shape single;
  Shape repeated;
  Shape merged;
  for (int axis = 0; axis < x.rank(); ++axis) {
    x.graph().facts().require_at_most(0, repeats[axis], message);
    if (repeats[axis] != 1) {
      single.emplace_back(1);
      repeated.push_back(repeats[axis]);
    }
    single.push_back(x.size(axis));
    repeated.push_back(x.size(axis));
    merged.push_back(repeats[axis] * x.size(axis));
  }
  return reshape(broadcast_to(reshape(x, single), repeated), merged);
}

Value flip(Value x, int64_t axis) { return narrow(x, axis, x.size(axis) - 1, x.size(axis), -1); }

Value slice(Value x, int64_t axis, const Dim& start, const Dim& end, const Dim& step) {
  Facts& facts = x.graph().facts();
  const Dim size = x.size(axis);
  const Dim from = slice_position(start, size, facts);
  const Dim to = slice_position(end, size, facts);
  const Dim bounded = clamp(step, -kBeyondAnySize, kBeyondAnySize);
  const Dim stride = max(bounded, -bounded);
  facts.require_at_most(1, stride, "the step of a slice cannot be 0");
  if (const std::optional<int64_t> known = bounded.constant()) {
    const Run run = (*known > 0 ? forward_run : backward_run)(from, to, size, facts);
    return narrow(x, axis, run.first, run.count(stride), stride == kBeyondAnySize ? 1 : *known);
  }
  const Run forward = forward_run(from, to, size, facts);
  const Run backward = backward_run(from, to, size, facts);
  const Dim ascends = is_less(0, bounded);
  const Run run = {choose(ascends, forward.first, backward.first),
                   max(choose(ascends, forward.length, backward.length), 0)};
  const Value steps = iota(x.graph(), run.count(stride));
  const Value first = size_like(steps, run.first);
  return gather(x, steps * size_like(steps, bounded) + first, axis);
}

std::vector<Value> split(Value x, int64_t axis, const Shape& parts) {
  Facts& facts = x.graph().facts();
  const Message message = Message("cannot split an axis of size ") << x.size(axis) << " into " << parts;
  Shape starts = {0};
  for (const Dim& part : parts) {
    facts.require_at_most(0, part, message);
    starts.push_back(starts.back() + part);
  }
  facts.require_equal(starts.back(), x.size(axis), message);
  std::vector<Value> results;
  for (size_t i = 0; i < parts.size(); ++i) results.push_back(narrow(x, axis, starts[i], parts[i]));
  return results;
}

Value concat(std::vector<Value> parts, int64_t axis) {
  expect(!parts.empty(), "there is nothing to join");
  const Value first = parts[0];
  axis = normalize_axis(axis, first.rank());
  return parts.size() == 1 ? first : first.graph().add(primitives::Concat(axis), std::move(parts));
}

Value pad(Value x, const Shape& before, const Shape& after, Value fill) {
  expect_amounts(x, before, after);
  const Facts& facts = x.graph().facts();
  const Shape none(x.rank(), 0);
  if (facts.simplify(before) == none && facts.simplify(after) == none) return x;
  return x.graph().add(primitives::Pad(before, after), {x, fill ? reshape(fill, {}) : scalar_like(x, 0)});
}

Value pad(Value x, const Shape& before, const Shape& after, Border border) {
  expect_amounts(x, before, after);
  Facts& facts = x.graph().facts();
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim kept = x.size(axis) + min(before[axis], 0) + min(after[axis], 0);
    facts.require_at_most(0, kept, Message("padding removes more than the ") << x.size(axis) << " elements");
    const Dim count = x.size(axis) + before[axis] + after[axis];
    const Dim skipped = max(-before[axis], 0);
    if (facts.equal(count, kept)) {
      x = narrow(x, axis, skipped, kept);
      continue;
    }
    facts.require_at_most(0, count, Message("padding leaves the negative size ") << count);
    facts.require_at_most(min(count, 1), kept, "an empty axis has no elements to pad with");
    const Value position = iota(x.graph(), count);
    const Value source = fold_position(position - size_like(position, max(before[axis], 0)), kept, border);
    x = gather(x, skipped == 0 ? source : source + size_like(source, skipped), axis);
  }
  return x;
}

Value depth_to_space(Value x, int64_t block, BlockOrder order) {
  expect_blocks(x, block);
  const Shape from = x.shape();
  const Dim channels = floor_div(from[1], Dim(block) * block);
  const Shape spread = {from[0], channels, from[2], block, from[3], block};
  const Integers moves = blocks_to_space(order);
  const Value moved = transpose(reshape(x, permute(spread, inverse(moves))), moves);
  return reshape(moved, {from[0], channels, from[2] * block, from[3] * block});
}

Value space_to_depth(Value x, int64_t block, BlockOrder order) {
  expect_blocks(x, block);
  const Shape from = x.shape();
  const Dim height = floor_div(from[2], block);
  const Dim width = floor_div(from[3], block);
  const Value spread = reshape(x, {from[0], from[1], height, block, width, block});
  return reshape(transpose(spread, inverse(blocks_to_space(order))),
                 {from[0], from[1] * block * block, height, width});
}

}  // namespace supple::ops
