#pragma once

#include "graph/graph.h"

namespace supple {

/// Adds the nodes and the checks of `body` to `into`, with `inputs` for its own, and returns its outputs.
/// `sizes` says what replaces any of its symbols. Those that it defines get new ones, which are added there.
std::vector<Value> inline_body(const Graph& body, Graph& into, std::span<const Value> inputs,
                               DimMap<Dim>& sizes);

}  // namespace supple
