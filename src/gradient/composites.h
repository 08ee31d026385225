#pragma once

#include "graph/graph.h"

namespace supple::gradient {

/// A gradient that passes several nodes at once.
struct Shortcut {
  Value input;
  Value gradient;
};

/// Finds out whether `result` ends a softmax or its logarithm. Their gradients need only that result and one
/// sum, where those of their primitives would need three of each.
std::optional<Shortcut> find_shortcut(Value result, Value gradient);

}  // namespace supple::gradient
