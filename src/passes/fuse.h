#pragma once

#include "graph/graph.h"
#include "graph/program.h"

namespace supple::passes {

/// Groups the nodes into kernels. Runs after `fold_constants`.
Program fuse(const Graph& graph);

}  // namespace supple::passes
