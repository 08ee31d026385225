#pragma once

#include "graph/graph.h"

namespace supple::passes {

/// For each node by id, whether it can be computed at compile time.
std::vector<bool> constant_nodes(const Graph& graph);

/// Computes what depends only on constants, short of blowing a small one up. Afterwards every constant is
/// dense, aligned and in memory of the graph's own, so nothing reads the model's file again.
std::unique_ptr<Graph> fold_constants(const Graph& graph);

}  // namespace supple::passes
