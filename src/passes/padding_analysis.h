#pragma once

#include "passes/padding_tokens.h"

namespace supple::passes::padding {

/// What a value holds where a token is padding.
enum class Fill : std::uint8_t {
  Skipped,  ///< Anything. It must never reach a real position.
  Kept,     ///< The same as without skipping.
  Zero,     ///< The same as without skipping, and that is 0 or NaN: a product with it needs no other factor.
};

struct Tokens {
  TokenAxes axes;
  Fill fill = Fill::Skipped;
};

/// An element is right if all its tokens that are Skipped are real. A value with no tokens is right
/// everywhere.
struct ValuePlan {
  std::vector<Tokens> tokens;
  /// It is computed for the real tokens alone. It then has one entry in `tokens`, which is Skipped.
  bool packed = false;
  /// What was skipped must be finite in the padded layout, since it is multiplied by 0 or added to -inf.
  bool cleared = false;
};

/// Plans each node by id, and adds to the graph the run-time checks that the plan needs. Every node must be
/// live. Throws UnsupportedError at the first node through which padded positions could reach real ones.
std::vector<ValuePlan> plan_values(Graph& graph, Value mask);

}  // namespace supple::passes::padding
