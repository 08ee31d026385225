#pragma once

#include "schedule/launches.h"

// Schedules for GPUs, where a task is a block of threads.
namespace supple::schedule::gpu {

/// Launches a fusion group: one statement, a reduction and its epilogue, or several that share their rows.
void launch_group(const Kernel& kernel, PlanBuilder& plan);

}  // namespace supple::schedule::gpu
