#pragma once

#include "gradient/backpropagate.h"
#include "graph/queries.h"

namespace supple::gradient {

/// What is asked of one node.
struct Demand {
  Value node;
  /// The gradient of its result. If it has several, those of some may be null or left off the end.
  Values seeds;
  /// For each operand, whether its gradient is needed.
  std::vector<bool> wanted;
};

/// The gradient of each operand, or null where it is not wanted or is 0. A primitive with no rule of its own
/// is differentiated through its meaning as a kernel.
Values apply_rule(const Demand& demand);

/// Sums `gradient` to the shape `from`, of the same rank, which was broadcast to its own.
Value of_broadcast(Value gradient, const Shape& from);

/// `gradient * factor`, which is 0 wherever `gradient` is.
Value times(Value gradient, Value factor);

}  // namespace supple::gradient
