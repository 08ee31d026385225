#pragma once

#include "kernel/kernel.h"
#include "loop/plan.h"
#include "machine/machine.h"

namespace supple::schedule {

/// Schedules a kernel with any loops. Each point of a statement must write an element of its own, which no
/// other point reads. The temporaries lie in memory that the host provides.
///
/// A nest follows the kernel's own schedule if that names it. Else isl orders it, and it is tiled. Where that
/// finds no parallelism, where a statement is a product that the templates should have, or past isl's quota,
/// it gets the plain schedule: loops as written, and the indices of each statement in parallel.
loop::Plan schedule_loops(const Kernel& kernel, const Symbol& threads, const Machine& machine);

}  // namespace supple::schedule
