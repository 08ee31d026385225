#pragma once

#include "graph/graph.h"

// What a model's gathers and scatters ask of its inputs. These are estimates, for making up inputs: the
// kernels do the real checks.
namespace supple {

/// The sizes of the axes that an integer input subscripts. A subscript that is only computed from it counts
/// as 1.
DimSet indexed_sizes(Value input);

/// What keeps the subscripts that are computed from sizes alone in range. A decoder that reads its mask at
/// every position up to `past + length` needs a mask that long.
std::vector<Requirement> subscript_requirements(const Graph& graph);

}  // namespace supple
