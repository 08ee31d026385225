#pragma once

#include "graph/graph.h"

namespace supple::passes {

/// If a constant float32 weight is a short formula over a tensor of narrower elements, as a 16-bit or a
/// quantised one is, the bits in each of those; else 0.
int narrow_bits(Value weight);

/// The same formula for such a weight of shape [g, k, n], over its parts as `pack` lays each of them out.
/// Codes of under a byte share bytes, and scales are kept once for each block. `pack` keeps the shape that it
/// is given.
Value with_packed_parts(Value weight, const std::function<Value(Value)>& pack);

}  // namespace supple::passes
