#include "ops/ragged.h"

#include <algorithm>

#include "ops/data_checks.h"
#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace supple::ops {
namespace {

/// `x` without its padding along `axis`, where `length` holds the true size.
Value trim(Value x, int64_t axis, Value length) {
  const Dim size = read_count(length);
  x.graph().facts().require_at_most(size, x.size(axis), "an item of the sequence is longer than its padding");
  return narrow(x, axis, 0, size);
}

/// The items without their padding on any axis but `kept`. They must agree on those axes.
Value trim_alike(const Ragged& list, std::optional<int64_t> kept) {
  Value x = list.padded;
  x.graph().facts().require_at_most(1, list.count(), "an empty sequence has nothing to join");
  for (int axis = 0; axis < list.rank(); ++axis) {
    const Value lengths = list.lengths[axis];
    if (!lengths || axis == kept) continue;
    x = trim(x, axis + 1, narrow(lengths, 0, 0, 1));
    require_between(lengths, x.size(axis + 1), x.size(axis + 1),
                    Message("the items of the sequence differ in size on axis ") << axis);
  }
  return x;
}

/// `shape` with the sizes `parts` in place of `count` axes from `axis` on.
Shape spliced(Shape shape, int64_t axis, int64_t count, const Shape& parts) {
  shape.insert(shape.erase(shape.begin() + axis, shape.begin() + axis + count), parts.begin(), parts.end());
  return shape;
}

/// A size that no item of `lists` exceeds on `axis`, where their sizes are `lengths`.
Dim padded_size(const std::vector<Ragged>& lists, int axis, Value lengths) {
  // A maximum of more symbols than this is slow to reason about, so it is computed at run time.
  constexpr size_t kMostSymbols = 4;
  DimSet symbolic;
  Dim largest = 0;
  for (const Ragged& list : lists) {
    const Dim size = list.padded.size(axis + 1);
    if (!size.is_constant()) symbolic.insert(size);
    if (symbolic.size() <= kMostSymbols) largest = max(largest, size);
  }
  return symbolic.size() <= kMostSymbols ? largest : read_count(reduce_max(lengths, {0}));
}

Value pad_to(Value x, const Shape& shape) {
  Shape after;
  for (int axis = 0; axis < x.rank(); ++axis) after.push_back(shape[axis] - x.size(axis));
  return pad(x, Shape(x.rank(), 0), after);
}

}  // namespace

Value Ragged::lengths_along(int64_t axis) const {
  if (lengths[axis]) return lengths[axis];
  return broadcast_to(sizes(padded.graph(), {}, {padded.size(axis + 1)}), {count()});
}

Ragged unstack(Value x) {
  expect_rank(x, "a stack of tensors", 1);
  return {x, std::vector<Value>(x.rank() - 1)};
}

Ragged split_exactly(Value x, int64_t axis, const Dim& count, const Dim& length) {
  axis = normalize_axis(axis, x.rank());
  const Message message = Message("cannot split an axis of size ")
                          << x.size(axis) << " into " << count << " pieces of " << length;
  x.graph().facts().require_at_most(0, length, message);
  x.graph().facts().require_equal(count * length, x.size(axis), message);
  return unstack(move_axis(reshape(x, spliced(x.shape(), axis, 1, {count, length})), axis, 0));
}

Ragged split_evenly(Value x, int64_t axis, const Dim& length) {
  // Up to this much padding is cheaper than a length that is no longer constant.
  constexpr int64_t kMostPadding = 4096;
  axis = normalize_axis(axis, x.rank());
  Facts& facts = x.graph().facts();
  facts.require_at_most(1, length, Message("cannot split into pieces of length ") << length);
  const Dim size = x.size(axis);
  const Dim piece = max(facts.at_most(length, kMostPadding) ? length : min(length, size), 1);
  const Dim count = ceil_div(size, piece);
  const Value whole = pad_to(x, spliced(x.shape(), axis, 1, {count * piece}));
  Ragged list = split_exactly(whole, axis, count, piece);
  if (facts.equal(count * piece, size)) return list;
  const Value numbers = iota(x.graph(), count);
  const Value most = size_like(numbers, piece);
  list.lengths[axis] = minimum(size_like(numbers, size) - numbers * most, most);
  return list;
}

Ragged split_unevenly(Value x, int64_t axis, Value lengths) {
  axis = normalize_axis(axis, x.rank());
  lengths = cast(lengths, DType::I64);
  const Dim size = x.size(axis);
  const Message message = Message("the lengths of the pieces must be 0 or more, and add up to ") << size;
  require_between(lengths, 0, size, message);
  require_between(reduce_sum(lengths, {0}), size, size, message);
  const Value starts = unsqueeze(cumulative(ScalarOp::Add, lengths, 0, true, false), {1});
  const Value sources = starts + iota(x.graph(), read_count(reduce_max(lengths, {0})));
  Ragged list = unstack(move_axis(gather(x, minimum(sources, size_like(sources, size - 1)), axis), axis, 0));
  list.lengths[axis] = lengths;
  return list;
}

Value item_at(const Ragged& list, const Dim& position) {
  Value item = squeeze(narrow(list.padded, 0, position, 1), {0});
  for (int axis = 0; axis < list.rank(); ++axis) {
    if (list.lengths[axis]) item = trim(item, axis, narrow(list.lengths[axis], 0, position, 1));
  }
  return item;
}

Ragged sublist(const Ragged& list, const Dim& start, const Dim& end) {
  const auto part = [&](Value x) { return x ? narrow(x, 0, start, end - start) : x; };
  Ragged result = {part(list.padded), {}};
  for (const Value& lengths : list.lengths) result.lengths.push_back(part(lengths));
  return result;
}

Ragged chain(std::vector<Ragged> lists) {
  Ragged result = lists.at(0);
  std::erase_if(lists, [](const Ragged& list) { return list.count() == 0; });
  if (lists.empty()) return result;
  Shape shape = lists[0].padded.shape();
  result = unstack(lists[0].padded);
  for (int axis = 0; axis < result.rank(); ++axis) {
    const auto fills = [&](const Ragged& list) {
      return !list.lengths[axis] &&
             list.padded.graph().facts().equal(list.padded.size(axis + 1), shape[axis + 1]);
    };
    if (std::ranges::all_of(lists, fills)) continue;
    std::vector<Value> lengths;
    for (const Ragged& list : lists) lengths.push_back(list.lengths_along(axis));
    result.lengths[axis] = concat(lengths, 0);
    shape[axis + 1] = padded_size(lists, axis, result.lengths[axis]);
  }
  std::vector<Value> parts;
  for (const Ragged& list : lists) parts.push_back(pad_to(list.padded, spliced(shape, 0, 1, {list.count()})));
  result.padded = concat(parts, 0);
  return result;
}

Value concat_items(const Ragged& list, int64_t axis) {
  axis = normalize_axis(axis, list.rank());
  const Value x = move_axis(trim_alike(list, axis), 0, axis);
  const Value lengths = list.lengths[axis];
  if (!lengths) return reshape(x, spliced(x.shape(), axis, 2, {x.size(axis) * x.size(axis + 1)}));

  // An element's item is the number of items that end at or before it.
  const Dim total = read_count(reduce_sum(lengths, {0}));
  const Value ends = cumulative(ScalarOp::Add, lengths, 0, false, false);
  const Value endings = scatter_elements(broadcast_to(scalar_like(ends, 0), {total + 1}), ends,
                                         broadcast_to(scalar_like(ends, 1), ends.shape()), 0, ScalarOp::Add);
  const Value items = cumulative(ScalarOp::Add, narrow(endings, 0, 0, total), 0, false, false);
  const Value offsets = iota(x.graph(), total) - gather(ends - lengths, items, 0);
  return x.graph().add(primitives::Gather(axis), {x, items, offsets});
}

Value stack_items(const Ragged& list, int64_t axis) {
  return move_axis(trim_alike(list, std::nullopt), 0, axis);
}

}  // namespace supple::ops
