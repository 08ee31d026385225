#pragma once

#include "schedule/nest.h"

namespace supple::schedule {

/// Gives a kernel its loops, in one or more versions. Their sizes are the kernel's own, then `threads`.
///
/// The kernel is one statement, perhaps a reduction followed by the statement that consumes it, or several
/// such that share their leading indices and read one another only within a row.
std::vector<loop::Version> schedule_kernel(const Kernel& kernel, const Symbol& threads,
                                           const Machine& machine);

/// Appends all the loops of a nest, by the same templates, as a part of one task.
void emit_within_task(const Nest& nest, const Machine& machine, loop::Builder& builder);

}  // namespace supple::schedule
