#pragma once

#include "schedule/contraction.h"
#include "schedule/gpu/launcher.h"

namespace supple::schedule::gpu {

/// Whether both operands are used often enough to be worth their way through shared memory.
bool pays_to_tile(const Contraction& contraction);

/// Launches a product of matrices, or a convolution as one, in tiles whose size the host picks for each call.
void launch_product(const Contraction& contraction, Launcher& launcher);

}  // namespace supple::schedule::gpu
