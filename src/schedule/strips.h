#pragma once

#include "kernel/kernel.h"
#include "loop/plan.h"
#include "machine/machine.h"

namespace supple::schedule {

/// Schedules two nests of which the second reads the first's result, the kernel's first temporary, through a
/// window. A task walks down its rows in strips. For each strip the first nest computes only the rows that
/// are new, into a buffer that stays in the cache. Each nest keeps the template that it would have alone.
loop::Plan schedule_strips(const Kernel& kernel, const Symbol& threads, const Machine& machine);

}  // namespace supple::schedule
