#pragma once

#include "graph/graph.h"

// Plain loops for the float32 arithmetic that models do on whole weights, where the interpreter is too slow.
namespace supple::reference {

/// Whether `value` is a float32 product with one right matrix.
bool is_float_product(Value value);

/// The result of such a product, or of a float32 sum, difference, product or quotient of elements. Nothing
/// for any other node.
std::optional<Tensor> compute_on_weights(Value value, const std::vector<Tensor>& operands);

}  // namespace supple::reference
