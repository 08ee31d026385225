#pragma once

#include "graph/graph.h"

namespace supple::passes {

/// Makes one product, with its bias, of those that multiply one value by different weights and then only
/// reshape their results, as the queries, keys and values of attention are made. A GPU gains a launch with
/// more blocks in place of several.
std::unique_ptr<Graph> merge_products(const Graph& graph);

}  // namespace supple::passes
