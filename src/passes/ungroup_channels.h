#pragma once

#include "graph/graph.h"

namespace supple::passes {

/// A group norm reshapes an image, [batch, channels, space...], to [batch, groups, rest...], which scatters
/// each group once channels are last. This does that arithmetic on the image itself, with each group's
/// statistics repeated for its channels. Runs before `keep_channels_last`, and only after convolutions.
std::unique_ptr<Graph> ungroup_channels(const Graph& graph);

}  // namespace supple::passes
