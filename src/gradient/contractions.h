#pragma once

#include "graph/graph.h"

// The gradient of one operand of a product, from that of its result.
namespace supple::gradient {

Value of_dot(Value node, Value gradient, size_t operand);
/// Whether `node` is a convolution that `of_conv` takes: with fixed groups, and windows that are not empty.
bool is_usual_conv(Value node);
Value of_conv(Value node, Value gradient, size_t operand);

}  // namespace supple::gradient
