#pragma once

#include "graph/graph.h"

namespace supple::gradient {

/// Makes the nodes from the id `boundary` on, which are a backward pass, compute cheap pointwise values
/// again, so that the fewest bytes must be kept for them from the nodes before it.
std::unique_ptr<Graph> recompute_cheap_values(const Graph& graph, size_t boundary);

}  // namespace supple::gradient
