#pragma once

#include "ops/basic.h"

namespace supple::ops {

/// A series of tokens, and the column that counts it.
struct Ngram {
  Integers tokens;
  int64_t column;
};

/// For each row of an integer matrix, how often each n-gram occurs, as a float32 [rows, columns] matrix. The
/// tokens of an occurrence lie evenly, with up to `most_skipped` others between neighbours.
Value count_ngrams(Value rows, const std::vector<Ngram>& ngrams, int64_t columns, int64_t most_skipped);

}  // namespace supple::ops
