#pragma once

#include "ops/basic.h"

// The parts of attention, on [batch, heads, length, features] tensors.
namespace supple::ops {

/// [batch, length, heads * features] to [batch, heads, length, features], and back.
Value split_heads(Value x, const Dim& heads);
Value merge_heads(Value x);

struct AttentionOptions {
  /// Multiplies the scores. By default, one over the root of the number of features.
  std::optional<double> scale = {};
  /// Unless it is 0, scores become `cap * tanh(score / cap)` before they are masked.
  double cap = 0;
  /// Each broadcasts to the scores. A bool mask says which keys take part, and any other is added.
  std::vector<Value> masks = {};
  /// Unless it is null, the score of one more key, whose value is zero. It broadcasts to the rows of scores.
  Value sink = {};
};

/// The stages of attention. 16-bit floats give float32 results.
struct Attention {
  Value scores;
  Value capped;
  Value masked;
  /// A query that may see no key has zero weights, and so a zero result.
  Value weights;
  Value result;
};

/// Scaled dot-product attention. Consecutive query heads share a key and value head where there are fewer.
Attention attention(Value query, Value key, Value value, const AttentionOptions& options);

/// A cache of length `capacity`. Each sequence has `past` before its element of the I64 vector `starts`,
/// `added` from there on, and then zeros.
Value write_cache(Value past, Value added, Value starts, const Dim& capacity);

/// Turns pairs of the leading features of `x` by angles whose `cosine` and `sine` broadcast to the pairs.
/// Pairs are neighbours if `interleaved`, and otherwise lie in the two halves of those features.
Value rotate_pairs(Value x, Value cosine, Value sine, bool interleaved);

}  // namespace supple::ops
