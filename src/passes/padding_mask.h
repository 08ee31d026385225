#pragma once

#include "graph/graph.h"

namespace supple::passes {

/// Does the work on single tokens only where the [batch, length] input named `mask` is 1. Real positions keep
/// their values, and padded positions of the outputs become zeros. Runs after `simplify`.
///
/// Throws InputError if `mask` names no such input, and UnsupportedError if padded positions could reach real
/// ones.
std::unique_ptr<Graph> skip_padding(const Graph& graph, const std::string& mask);

}  // namespace supple::passes
