#pragma once

#include "graph/graph.h"

namespace supple {

/// The meaning of one computed node as a kernel, with one input for each operand and one output.
Kernel kernel_of(Value value);

/// `text`, introduced by the node of the user's model that `value` came from.
FailureText blame(Value value, FailureText text);

}  // namespace supple
