#pragma once

#include "ops/basic.h"

// Lists of tensors of one rank and dtype, whose number and sizes may be known only at run time.
namespace supple::ops {

struct Ragged {
  /// The items along the first axis, each padded at its ends.
  Value padded;
  /// For each axis of an item, an i64 vector of each item's size; or null where none is padded.
  std::vector<Value> lengths;

  Dim count() const { return padded.size(0); }
  /// The rank of an item.
  int rank() const { return padded.rank() - 1; }
  /// Each item's size on `axis`. Never null.
  Value lengths_along(int64_t axis) const;
};

/// The slices of `x` along its first axis.
Ragged unstack(Value x);
/// `count` pieces of `x` with `length` elements along `axis`, which they must fill.
Ragged split_exactly(Value x, int64_t axis, const Dim& count, const Dim& length);
/// As many such pieces as it takes, of which the last may be shorter.
Ragged split_evenly(Value x, int64_t axis, const Dim& length);
/// Pieces whose `lengths` are data, and must add up to the axis.
Ragged split_unevenly(Value x, int64_t axis, Value lengths);

// The caller keeps positions in range.
Value item_at(const Ragged& list, const Dim& position);
Ragged sublist(const Ragged& list, const Dim& start, const Dim& end);

/// The items of each list in turn. There must be at least one list.
Ragged chain(std::vector<Ragged> lists);
/// Joins the items along one of their axes. They must agree on the others.
Value concat_items(const Ragged& list, int64_t axis);
/// Joins the items along a new axis. They must have one shape.
Value stack_items(const Ragged& list, int64_t axis);

}  // namespace supple::ops
