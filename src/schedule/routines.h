#pragma once

#include "kernel/kernel.h"
#include "loop/loop.h"
#include "machine/machine.h"

namespace supple::schedule {

/// The loops of a kernel that names a routine. `graph/sort.h` and `graph/fft.h` say what each computes.
loop::Function emit_routine(const Kernel& kernel, const Machine& machine);

}  // namespace supple::schedule
