#pragma once

#include "graph/queries.h"

// Looking through reshapes, transpositions, slices and broadcasts.
namespace supple::passes {

/// `value` under the view that `view` is of its own operand, which has the shape of `value`.
Value under_view(Value value, Value view);

/// Whether the elements may differ along an axis, going by the views alone.
bool varies_along(Value value, int64_t axis);

/// A constant [g, k, n] value as [g, ceil(k / run), n], for the longest `run` along the middle axis whose
/// elements the views make equal. It does not write out what they repeat.
struct Runs {
  Tensor values;
  int64_t run;
};
Runs compact_runs(Value value);

}  // namespace supple::passes
