#pragma once

#include "schedule/nest.h"

// The template for work on neighbourhoods of a channels-last image: depthwise convolution, pooling, and the
// transforms of Winograd's convolution. Vectors lie along the channels, and a small tile of pixels is
// unrolled, so that its pixels share their loads and partial results. The channel loop has no branches:
// beforehand, a read that falls outside the image is pointed at a row of the fill value, and a write at a row
// that nobody reads.
namespace supple::schedule {

/// A nest without a reduction, and how many values of each index but the last make a tile.
struct PixelTiles {
  Nest nest;
  std::vector<int64_t> sides;
  /// Whether each pixel has a long sum of its own.
  bool interleaves = false;
};

/// Nothing unless the template suits the nest.
std::optional<PixelTiles> as_pixel_tiles(const Nest& nest, const Machine& machine);

/// The same for a convolution whose groups are narrower than a vector.
std::optional<PixelTiles> as_narrow_groups(const Nest& grouped, const Machine& machine);

/// Splits the nest into tasks, and appends the loops of one.
void emit_pixel_tiles(const PixelTiles& tiles, const Machine& machine, loop::Builder& builder);

}  // namespace supple::schedule
