#pragma once

#include "graph/graph.h"

namespace supple::reference {

/// About how many elements and terms the interpreter goes through for a node that `is_foldable`, once it has
/// the operands.
double steps_to_compute(Value value);

}  // namespace supple::reference
