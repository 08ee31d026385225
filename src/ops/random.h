#pragma once

#include <array>

#include "ops/basic.h"

// Random numbers. Each is Threefry-2x32, with 20 rounds, of its row-major position under a key, so it does
// not depend on how the work is split.
namespace supple::ops {

/// Two u32 tensors, the low half of a u64 first.
using Words = std::array<Value, 2>;

// The generators of Salmon and others, "Parallel random numbers: as easy as 1, 2, 3", on u32 tensors. JAX
// draws from the first, and TensorFlow from the second.
Words threefry(const Words& key, const Words& counter);
std::array<Value, 4> philox(Words key, std::array<Value, 4> counter);

/// A u64 scalar that is new on each call. With a seed, every load of the model gives the same series.
Value random_key(Graph& graph, std::optional<double> seed);

/// Floats in `[0, 1)`.
Value random_uniform(Value key, const Shape& shape, DType dtype);
/// Floats with mean 0 and variance 1.
Value random_normal(Value key, const Shape& shape, DType dtype);
/// Bools, each true with its own probability.
Value random_truth(Value key, Value probability);
/// For each row of a matrix of unnormalised log-probabilities, `count` i64 columns.
Value random_categories(Value key, Value logits, const Dim& count);

}  // namespace supple::ops
