#pragma once

#include "ops/basic.h"

// Products of matrices. 16-bit floats are multiplied in float32.
namespace supple::ops {

/// NumPy's `matmul`: leading axes broadcast, and a vector counts as one row or column.
Value matmul(Value a, Value b);

/// `alpha * a @ b + beta * c`. `c` broadcasts to the product, and may be null.
Value gemm(Value a, Value b, Value c, double alpha, double beta);

}  // namespace supple::ops
