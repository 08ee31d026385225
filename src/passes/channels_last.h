#pragma once

#include "graph/graph.h"

namespace supple::passes {

/// Moves the transposition that follows each convolution down past its users, until it cancels the one before
/// the next convolution. Whole networks then run with channels last.
std::unique_ptr<Graph> keep_channels_last(const Graph& graph);

}  // namespace supple::passes
