#pragma once

#include "graph/graph.h"

// What a model's gathers and scatters ask of its inputs. These are estimates, for making up inputs: the
// kernels do the real checks.
namespace supple::tools {

/// The largest value that suits every subscript that an integer input flows into; nothing if there is none.
std::optional<int64_t> largest_safe_index(Value input, const DimMap<Dim>& sizes);

/// What keeps the subscripts that are computed from sizes alone in range. A decoder that reads its mask at
/// every position up to `past + length` needs a mask that long.
std::vector<Requirement> subscript_requirements(const Graph& graph);

}  // namespace supple::tools
