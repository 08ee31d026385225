#pragma once

#include "graph/graph.h"
#include "graph/program.h"

namespace supple::passes {

/// Groups the nodes into kernels. Runs after `fold_constants`.
/// Unless `across_sources`, no kernel computes for more than one node of the user's model.
/// `most_reads` is about the most tensors that one formula may read.
Program fuse(const Graph& graph, bool across_sources = true, std::optional<size_t> most_reads = {});

}  // namespace supple::passes
