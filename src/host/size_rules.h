#pragma once

#include "abi/size_rules.h"
#include "graph/graph.h"

namespace supple {

/// What can be said of a graph's sizes from those of its inputs.
SizeRules size_rules(const Graph& graph);

}  // namespace supple
