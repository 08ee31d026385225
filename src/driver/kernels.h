#pragma once

#include "driver/tuning_records.h"
#include "host/host_program.h"
#include "machine/machine.h"

namespace supple {

/// Schedules each distinct kernel of a program.
KernelTable schedule_kernels(const Program& program, const Machine& machine, int threads,
                             const Tunings& tunings = {});

/// Takes scheduled kernels to the form that a target prints: explicit vectors, and only native arithmetic.
void lower_kernels(KernelTable& kernels, const Machine& machine, int threads);

}  // namespace supple
