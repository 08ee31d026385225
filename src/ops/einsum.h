#pragma once

#include "ops/basic.h"

namespace supple::ops {

/// NumPy's `einsum`, such as "...ij,...jk->...ik". Operands are contracted from left to right, each pair by
/// one matrix product. Throws ModelError if the equation is malformed or does not suit them.
Value einsum(std::string_view equation, const std::vector<Value>& operands);

}  // namespace supple::ops
