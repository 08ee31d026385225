#pragma once

#include "graph/graph.h"

// The gradient of one operand of a product, from that of its result.
namespace supple::gradient {

Value of_dot(Value node, Value gradient, size_t operand);
/// For a convolution with at least one axis of space.
Value of_conv(Value node, Value gradient, size_t operand);

}  // namespace supple::gradient
