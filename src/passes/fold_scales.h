#pragma once

#include "graph/graph.h"

namespace supple::passes {

/// Moves a constant scale for each channel, which is what batch normalisation leaves, into the weights of the
/// convolution before it. Runs after `keep_channels_last`.
std::unique_ptr<Graph> fold_scales(const Graph& graph);

}  // namespace supple::passes
