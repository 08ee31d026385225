#pragma once

#include "graph/graph.h"

namespace supple::passes {

/// Computes in float64 each float32 function whose result is then truncated to an integer, so that it is
/// correctly rounded: an error in the last place would pick another index. Runs before `simplify`, which
/// rewrites powers.
std::unique_ptr<Graph> sharpen_indices(const Graph& graph);

}  // namespace supple::passes
