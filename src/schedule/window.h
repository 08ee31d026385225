#pragma once

#include "schedule/nest.h"

// The template for small windows over channels-last images: depthwise convolution and pooling.
// Vectors lie along the channels, and a tile of neighbouring pixels shares its loads. Padding costs nothing
// in the channel loop, because a tap that falls outside the image is pointed at a row of the fill value
// beforehand.
namespace supple::schedule {

/// Whether the template suits the nest.
bool is_window(const Nest& nest, const Machine& machine);

/// Splits the nest into tasks, and appends the loops of one.
void emit_window(const Nest& nest, const Machine& machine, loop::Builder& builder);

}  // namespace supple::schedule
