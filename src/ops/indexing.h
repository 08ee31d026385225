#pragma once

#include "ops/basic.h"

// Ops that select by index or by position. A negative index counts from the end, and one that is out of range
// fails the call.
namespace supple::ops {

/// `index`, plus `size` if it is negative.
Dim wrap_index(const Dim& index, const Dim& size, const Facts& facts);
/// The i64 positions along one axis of `shape`, with size 1 on the other axes.
Value positions(Graph& graph, const Shape& shape, int64_t axis);

/// NumPy's `take`: the shape of `indices` replaces the axis.
Value gather(Value x, Value indices, int64_t axis);
/// The same for the indices `first`, `first + 1`... laid out as `shape`, which need no lookup.
/// They must not cross from negative to zero.
Value gather_run(Value x, const Dim& first, const Shape& shape, int64_t axis);
/// NumPy's `take_along_axis`: the result has the shape of `indices`.
Value gather_elements(Value x, Value indices, int64_t axis);
/// Each row of `indices` subscripts the leading axes of `x`, after `batch_rank` axes that the two share.
Value gather_nd(Value x, Value indices, int64_t batch_rank = 0);

/// `x` with the elements that the gather of the same name selects replaced by `updates`, or combined with
/// them.
Value scatter_elements(Value x, Value indices, Value updates, int64_t axis, std::optional<ScalarOp> combine);
Value scatter_nd(Value x, Value indices, Value updates, std::optional<ScalarOp> combine);

/// Whether each index equals the position along a new axis of size `depth`. One out of range matches none.
Value one_hot(Value indices, const Dim& depth, int64_t axis);
/// For the last two axes of `shape`, each element's column less its row: 0 on the main diagonal.
Value diagonal_numbers(Graph& graph, const Shape& shape);
/// Reverses the first `lengths[b]` steps of each sequence `b`.
Value reverse_sequences(Value x, Value lengths, int64_t batch_axis, int64_t time_axis);

}  // namespace supple::ops
