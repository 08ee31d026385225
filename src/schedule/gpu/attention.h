#pragma once

#include "schedule/gpu/softmax_form.h"

namespace supple::schedule::gpu {

/// A block takes some queries, and streams the keys and values past them. No score reaches memory: the sums
/// so far are scaled down whenever a greater logit turns up.
void launch_attention(const Attention& attention, Launcher& launcher);

}  // namespace supple::schedule::gpu
