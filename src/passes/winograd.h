#pragma once

#include "graph/graph.h"

namespace supple::passes {

/// Rewrites wide 3x3 float32 convolutions with constant weights by Winograd's method, where a cost model says
/// that it pays: tiles of 4x4 results need a quarter of the multiplications, and tiles of 2x2 four ninths.
///
/// Rounding errors become relative to the largest input in a tile, rather than in a window, and a NaN or an
/// infinity reaches the whole of its tiles. Runs after `fold_scales`, and before `pack_weights`.
std::unique_ptr<Graph> use_winograd(const Graph& graph);

}  // namespace supple::passes
