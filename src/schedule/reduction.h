#pragma once

#include "schedule/nest.h"

namespace supple::schedule {

/// Whether a reduction's vectors should lie along its last reduced index, rather than along its last parallel
/// one.
bool reduces_along_rows(const Nest& nest);

/// Appends loops over all of a reduction. A long float32 sum is finished in float64, so that its error does
/// not grow with its length.
void emit_reduction(const Nest& nest, const Machine& machine, loop::Builder& builder);

}  // namespace supple::schedule
