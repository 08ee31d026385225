#pragma once

#include "ops/basic.h"

// Special functions of floats. Each computes 16-bit floats in float32.
namespace supple::ops {

/// `1 - erf(x)`, whose relative error stays small where that would cancel.
Value erfc(Value x);
Value inverse_erf(Value x);
/// The logarithm of the gamma function's magnitude. At its poles it is infinity.
Value log_gamma(Value x);
/// The derivative of that. At its poles it is NaN.
Value digamma(Value x);

}  // namespace supple::ops
