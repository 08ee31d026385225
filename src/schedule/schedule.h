#pragma once

#include "kernel/kernel.h"
#include "loop/loop.h"
#include "machine/machine.h"

namespace supple::schedule {

/// Gives a kernel its loops, in one or more versions. Their sizes are the kernel's own, then `threads`.
///
/// The kernel is one statement, perhaps a reduction followed by the statement that consumes it, or several
/// such that share their leading indices and read one another only within a row.
std::vector<loop::Version> schedule_kernel(const Kernel& kernel, const Symbol& threads,
                                           const Machine& machine);

}  // namespace supple::schedule
