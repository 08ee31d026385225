#pragma once

#include "graph/graph.h"

namespace supple::passes {

/// A value that is `(codes - zero) * scale`, for codes that are bytes. All three have its shape.
struct Quantized {
  Value codes;
  /// Whole numbers in the range of the codes; or null for 0.
  Value zero = {};
  /// Null for 1.
  Value scale = {};
};

/// Whether a node is a convolution, or a product with one matrix, of a varying value and a constant weight
/// that is not empty. `constant` is from `constant_nodes`.
bool has_weight(Value value, const std::vector<bool>& constant);

/// Finds that form in an i32 or a float32 value, through any views.
std::optional<Quantized> as_quantized(Value value);

}  // namespace supple::passes
