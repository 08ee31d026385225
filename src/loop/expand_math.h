#pragma once

#include "loop/loop.h"
#include "machine/machine.h"

namespace supple::loop {

/// Replaces float32 functions by arithmetic that any target can vectorise, and float min and max by
/// comparisons, and Across by shuffles. A GPU keeps its library's functions, but for exp, log, erf and tanh.
/// Runs after `widen_halves`.
///
/// The coefficients are minimax fits of relative error, or Taylor's. pow is within 1 ULP, exp and log within
/// 2, erf and tanh within 7, and the others within 4. A remainder is exact.
void expand_math(Function& function, const Machine& machine);

}  // namespace supple::loop
