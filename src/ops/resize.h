#pragma once

#include "ops/basic.h"

// Resampling, one axis at a time. Coordinates are float32, and are computed exactly as their formulas read.
namespace supple::ops {

/// How an element of the result finds its coordinate in the input.
enum class Alignment : std::uint8_t {
  Centres,         ///< `(i + 0.5) / scale - 0.5`.
  CentresOrFirst,  ///< The same, but a lone element takes the first.
  Symmetric,       ///< The same as Centres, shifted so that rounding the size takes equally from both ends.
  Corners,         ///< The first and last elements coincide.
  Halfway,         ///< `(i + 0.5) / scale`.
  Origin,          ///< `i / scale`.
};

/// For each of `count` elements, its coordinate on an axis of `size`. `scale` is a float32 scalar.
Value resize_coordinates(const Dim& size, const Dim& count, Value scale, Alignment alignment);
/// The same for elements that span the part of the axis from the fraction `start` to the fraction `end`.
Value crop_coordinates(const Dim& size, const Dim& count, Value start, Value end);

enum class Rounding : std::uint8_t { HalfDown, HalfUp, Down, Up };

/// Keys's kernel with the parameter `a`, at distances that are not negative.
Value cubic_kernel(Value distances, double a);

// Each samples `axis` at a vector of coordinates. Taps beyond an end take the element at that end. A whole
// coordinate reads no neighbour, so an axis that keeps its size keeps a NaN to itself.

Value sample_nearest(Value x, int64_t axis, Value coordinates, Rounding rounding);
Value sample_linear(Value x, int64_t axis, Value coordinates);
/// Keys's kernel with the parameter `a`. With `inside_only`, taps beyond an end give their weight to the
/// rest.
Value sample_cubic(Value x, int64_t axis, Value coordinates, double a, bool inside_only);

/// A kernel that is stretched over more taps, so that it smooths as it shrinks an axis.
struct WideKernel {
  /// A float32 scalar of at least 1.
  Value stretch;
  /// At least the stretched kernel's width: twice the stretch if it is linear, and four times if cubic.
  Dim taps;
  /// The parameter of a cubic kernel; absent for a linear one.
  std::optional<double> cubic;
};
Value sample_smoothly(Value x, int64_t axis, Value coordinates, const WideKernel& kernel, bool inside_only);

}  // namespace supple::ops
