#pragma once

#include "schedule/gpu/launcher.h"
#include "schedule/nest.h"

namespace supple::schedule::gpu {

/// Launches nests that share their rows, none of them a product, as one function in which a team of threads
/// takes each row. Of the temporaries, only those in `kept` need reach memory.
void launch_rows(const NestedKernel& nested, const std::set<std::string>& kept, Launcher& launcher);

/// Launches a reduction: by threads if it is short, by teams, or in two stages if it is long and has few
/// results.
void launch_reduction(const Nest& nest, Launcher& launcher);

}  // namespace supple::schedule::gpu
