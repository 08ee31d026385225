#pragma once

#include "schedule/contraction.h"

// The template for a contraction whose right operand slides along the columns as the reduction goes on: a
// convolution with channels first. That operand is read where it lies. A register tile takes a few rows, and
// a few vectors that may come from different lines of the image, so that narrow images fill it too.
namespace supple::schedule {

bool slides(const Contraction& contraction, const Machine& machine);

/// Splits the contraction into tasks, and appends the loops of one.
void emit_sliding_tiles(const Contraction& contraction, const Machine& machine, loop::Builder& builder);

}  // namespace supple::schedule
