#pragma once

#include "graph/graph.h"

namespace supple::passes {

/// Evaluates shape arithmetic and small constants, applies algebra that is exact for every value, merges
/// chains of views, and moves arithmetic before the views and broadcasts that it commutes with.
std::unique_ptr<Graph> simplify(const Graph& graph);

}  // namespace supple::passes
