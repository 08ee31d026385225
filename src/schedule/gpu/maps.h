#pragma once

#include "schedule/nest.h"

namespace supple::schedule::gpu {

/// Gives each thread a result, or a few neighbouring ones. It runs the ordered and reduced loops by itself.
/// What is read along another index than it is written passes through a tile in shared memory.
void emit_map(const Nest& nest, const Gpu& gpu, loop::Builder& builder);

}  // namespace supple::schedule::gpu
