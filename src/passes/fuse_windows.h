#pragma once

#include "graph/program.h"
#include "machine/machine.h"

namespace supple::passes {

/// Joins a step to the next where that one alone reads its result, through a window, and the result is likely
/// to be larger than the cache. The result then exists only a few rows at a time. Runs after `fuse`.
void fuse_windows(Program& program, const Machine& machine);

}  // namespace supple::passes
