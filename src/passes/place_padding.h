#pragma once

#include "graph/graph.h"

namespace supple::passes {

/// Decides who pads for each convolution. As a rule it pads as it reads, and absorbs a Pad of zeros before
/// it. One with few channels is given a padded copy instead, in which a whole row of its window is
/// contiguous.
std::unique_ptr<Graph> place_padding(const Graph& graph);

/// Changes `conv` to read no padding, and returns what must pad its image instead, if anything.
std::optional<primitives::Pad> take_padding(primitives::Conv& conv, Value image, Value weight);

}  // namespace supple::passes
