#pragma once

#include "poly/ordering.h"
#include "schedule/launches.h"

// Tiles of a loop nest, along the axes that isl has found. Their sizes are worked out for each call, from the
// memory that a tile touches and the number of threads. Within a tile the statements keep their own order, so
// each keeps its vectors.
namespace supple::schedule {

/// Launches the statements in tiles. The tiles along parallel axes are tasks. Where two or more axes are not
/// parallel, the host walks the diagonals of the first two, and the tiles of one diagonal are tasks too.
/// Returns false, having done nothing, if the axes offer neither.
bool launch_tiles(std::span<const Arranged> statements, const std::vector<poly::Axis>& axes,
                  PlanBuilder& plan);

}  // namespace supple::schedule
