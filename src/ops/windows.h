#pragma once

#include "ops/basic.h"

// Convolution and pooling of [batch, channels, space...] tensors. 16-bit floats are summed in float32.
namespace supple::ops {

/// How windows slide over the spatial axes. Each list has an item for each such axis.
struct Windows {
  enum class Padding : std::uint8_t {
    Stated,     ///< As `before` and `after` say.
    SameUpper,  ///< Enough for `ceil(size / stride)` windows, with any odd element at the end.
    SameLower,  ///< The same, with it at the start.
  };

  Shape window;
  Integers strides;
  Integers dilations;
  Shape before;
  Shape after;
  Padding padding = Padding::Stated;
  /// Keeps a last window that hangs over the padded end, unless it starts beyond the input.
  bool round_up = false;

  /// Throws ModelError unless the lists are valid and suit `x`.
  void check(Value x) const;
  /// The distance from a window's first tap to just past its last.
  Dim span(size_t axis) const { return (window[axis] - 1) * dilations[axis] + 1; }
  /// The same for `count` windows in a row.
  Dim extent(size_t axis, const Dim& count) const { return (count - 1) * strides[axis] + span(axis); }
};

/// How many windows there are along each spatial axis.
Shape window_counts(Value x, const Windows& windows);
/// Where each tap of each window lies along one padded axis. It broadcasts to [window..., counts...].
Value tap_places(Graph& graph, const Windows& windows, const Shape& counts, size_t axis);

/// `weight` is [filters, channels / groups, window...]. `bias` has an element for each filter, or is null.
Value conv(Value x, Value weight, Value bias, int64_t groups, const Windows& windows);

/// The adjoint of `conv`. `weight` is [channels, filters / groups, window...]. The padding, which must be
/// stated, is removed from the result; a negative amount adds zeros.
Value transposed_conv(Value x, Value weight, Value bias, int64_t groups, const Windows& windows);

/// Adds up overlapping windows, given as [batch, channels * taps, windows], into images of these sizes. The
/// padding must be stated.
Value fold_windows(Value columns, const Shape& sizes, const Windows& windows);

Value max_pool(Value x, const Windows& windows);
/// The row-major position in `x` of the first maximum of each window.
Value max_pool_positions(Value x, const Windows& windows);
/// Zeros of that shape, but for `values` at the row-major `positions`.
Value max_unpool(Value values, Value positions, const Shape& shape);
/// With `count_padding`, the padding counts as zeros. What hangs over its end never counts.
Value average_pool(Value x, const Windows& windows, bool count_padding);
/// The `p`-norm of each window.
Value norm_pool(Value x, const Windows& windows, double p);

}  // namespace supple::ops
