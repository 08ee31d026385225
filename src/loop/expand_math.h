#pragma once

#include "loop/loop.h"
#include "machine/machine.h"

namespace supple::loop {

/// Replaces float32 exp, log, erf and tanh by arithmetic that any target can vectorise, and float min and max
/// by comparisons, and Across by shuffles. Runs after `widen_halves`.
///
/// The coefficients are minimax fits of relative error. exp and log are within 2 ULP, erf and tanh within 7.
void expand_math(Function& function, const Machine& machine);

}  // namespace supple::loop
