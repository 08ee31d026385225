#pragma once

#include "graph/graph.h"
#include "machine/machine.h"

namespace supple::passes {

/// Runs each product of quantised values and quantised weights on the bytes themselves, four to a step, with
/// exact 32-bit sums. Zero points and scales move to after the sum.
std::unique_ptr<Graph> multiply_bytes(const Graph& graph, const Machine& machine);

}  // namespace supple::passes
