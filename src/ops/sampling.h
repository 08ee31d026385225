#pragma once

#include "ops/windows.h"

// Sampling of [batch, channels, space...] tensors at places that are data. Each result is a weighted sum of
// whole pixels, so vectors run along the channels.
namespace supple::ops {

/// How `grid_sample` reads its input.
struct GridSampling {
  enum class Filter : std::uint8_t { Nearest, Linear, Cubic };
  /// What lies beyond the edge.
  enum class Outside : std::uint8_t { Zeros, Edge, Reflection };

  Filter filter;
  Outside outside;
  /// Whether -1 and 1 are the centres of the outermost pixels, and not their outer edges.
  bool aligns_corners;
};

/// `grid` is [batch, sizes..., rank], and holds coordinates from -1 to 1, the last axis first.
Value grid_sample(Value x, Value grid, const GridSampling& sampling);
/// The grid that the [batch, rank, rank + 1] matrices make of an even one with these sizes.
Value affine_grid(Value matrices, const Shape& sizes, bool aligns_corners);

/// How `align_regions` pools each region.
struct RegionPooling {
  /// The bins down and across.
  Integers bins;
  /// The samples in a bin along each axis, or 0 for about one to a pixel.
  int64_t samples;
  /// Whether a region is at least a pixel wide and high.
  bool has_least_size;
  /// Whether to take the greatest weighted pixel of any sample, and not the mean of the samples.
  bool takes_greatest;
};

// In these two, each row of `boxes` is (left, top, right, bottom), in pixels of the image that `images`
// names. The result is [boxes, channels, bins...].

/// Pools bilinear samples.
Value align_regions(Value x, Value boxes, Value images, const RegionPooling& pooling);
/// Takes the greatest of the whole pixels in each bin, or 0 if there is none.
Value max_pool_regions(Value x, Value boxes, Value images, const Integers& bins);

/// What moves and weighs the taps of a deformable convolution, separately for each of some groups of
/// channels.
struct Deformation {
  int64_t groups;
  /// [batch, groups * taps * rank, sizes...].
  Value offsets;
  /// [batch, groups * taps, sizes...], or null.
  Value mask;
};

/// As `conv`, with stated padding, but each tap is a linear sample at a moved place.
Value deformable_conv(Value x, Value weight, Value bias, int64_t groups, const Windows& windows,
                      const Deformation& deformation);

}  // namespace supple::ops
