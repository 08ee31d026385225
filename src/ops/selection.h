#pragma once

#include "ops/basic.h"

// Sorting, searching, and selections whose size depends on data. In their order NaN is the greatest value.
namespace supple::ops {

/// The positions along `axis` of the `count` least elements, or the greatest, in order. It is stable.
Value sorted_positions(Value x, int64_t axis, const Dim& count, bool descending = false);
/// For each element in a row of `sought`, how many in that row of `sorted`, which ascends, are no greater.
Value search_sorted(Value sorted, Value sought);
/// For each element of `x`, the one in the vector `values` that lies beside its last equal in the vector
/// `keys`, or else the scalar `fallback`. NaN equals NaN.
Value look_up(Value x, Value keys, Value values, Value fallback);

/// How many elements of a bool tensor are true, as an i64 scalar.
Value count_true(Value mask);
/// The row-major positions of the `count` true elements of a bool tensor.
Value true_positions(Value mask, const Dim& count);
/// A vector of row-major positions in `shape`, as [rank, positions] subscripts.
Value unravel(Value positions, const Shape& shape);

/// The distinct slices along an axis, in which NaN equals NaN.
struct Distinct {
  /// Where each first occurs.
  Value firsts;
  /// How often each occurs.
  Value counts;
  /// For each slice of the input, which it is.
  Value inverse;
};
/// If `sorted`, they are in lexicographic order; otherwise, in the order in which they first occur.
Distinct distinct_slices(Value x, int64_t axis, bool sorted);

/// Greedy non-maximum suppression, which keeps up to `most` boxes in each class. The operands are those of
/// `primitives::Suppress`, and `score_to_exceed` may be null. Each row of the result is (batch, class, box).
Value suppress_overlaps(Value boxes, Value scores, const Dim& most, Value most_overlap,
                        Value score_to_exceed);

}  // namespace supple::ops
