#pragma once

#include <string>
#include <vector>

#include "kernel/expr.h"
#include "machine/machine.h"

// Scalar types, literals and operations, as both dialects spell them after the prelude.
namespace supple::gpu {

/// A float16 is its bits.
std::string type_name(DType dtype);
/// The type of a buffer's elements. A bool has no fixed size in OpenCL.
std::string element_name(DType dtype);

std::string literal_source(Scalar value, DType dtype);

/// An Apply expression, with the meaning that `evaluate` gives it. `operands` are names or literals, and may
/// be repeated. The result is right once it is assigned to a variable of the expression's type.
std::string operation_source(const Expr& expr, const std::vector<std::string>& operands,
                             Gpu::Dialect dialect);

}  // namespace supple::gpu
