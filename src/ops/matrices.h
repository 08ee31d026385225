#pragma once

#include "ops/basic.h"

// Matrix operations that take a loop. 16-bit floats are computed in float32.
namespace supple::ops {

/// Of each square matrix in the last two axes, by elimination with partial pivoting.
Value determinant(Value x);

/// Multiplies each row of [m, k] by those of the [groups, k, n] `weights` that its row of the [m, s]
/// `choices` names, and gives [m, s, n]. `bias` is [groups, n], or null.
Value grouped_matmul(Value x, Value weights, Value choices, Value bias);

}  // namespace supple::ops
