#pragma once

#include "graph/graph.h"
#include "machine/machine.h"

namespace supple::passes {

/// Routes the constant right operand of each contraction through Pack and the views that undo it, in panels
/// as wide as the register tile. `fold_constants` must run next.
std::unique_ptr<Graph> pack_weights(const Graph& graph, const Machine& machine);

}  // namespace supple::passes
