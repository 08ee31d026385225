#pragma once

#include "graph/graph.h"

namespace supple::passes {

/// Moves a constant factor from a cache that a product reads to the product's other operand. PyTorch exports
/// attention with a factor on the keys, which would scale a copy of every key for each new token.
/// `keep_state` must have run.
std::unique_ptr<Graph> unscale_caches(const Graph& graph);

}  // namespace supple::passes
