#pragma once

#include "graph/graph.h"

// Reverse-mode differentiation. It adds nodes to the graph that it differentiates, so it can be applied
// again.
namespace supple::gradient {

using Values = std::vector<Value>;

/// For each node by id, whether it follows from any of `wrt` in a way that has a gradient.
std::vector<bool> find_active(const Graph& graph, const Values& wrt);

/// The gradient, by each of `wrt`, of the sum of each result times its seed. A seed has the shape of its
/// result, or is null. Gradients of 16-bit floats are float32, and one that is always 0 is null.
/// Throws UnsupportedError, which names the node, if one on the way cannot be differentiated.
Values backpropagate(const Values& results, const Values& seeds, const Values& wrt);

/// `gradient`, or zeros of the type that a gradient of `value` has.
Value or_zeros(Value gradient, Value value);

}  // namespace supple::gradient
