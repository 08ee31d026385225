#pragma once

#include "graph/graph.h"

namespace supple::passes {

/// Does for steady inputs what folding does for constants, so weights that seldom change are packed once for
/// each change. It moves what follows from them alone out of `graph`, which then takes those values as
/// further inputs, and has no steady ones. The result computes them from inputs of the same names, or is
/// null.
std::unique_ptr<Graph> hoist_steady(std::unique_ptr<Graph>& graph);

}  // namespace supple::passes
