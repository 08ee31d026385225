#pragma once

#include "passes/padding_tokens.h"

namespace supple::passes::padding {

/// Answers questions about what a graph computes from its mask. Where formulas cannot, it adds a run-time
/// check to the graph. Every value that it is given must be right at padded positions too.
class MaskProofs {
 public:
  /// Adds the check that the mask holds only 0 and 1, on which every proof rests.
  explicit MaskProofs(Value mask);

  /// The number that `value` holds wherever the token on `axes` is padding, if its formula shows one.
  std::optional<double> at_padding(Value value, const TokenAxes& axes);

  /// Whether `term`, when added to scores, leaves a padded `key` no weight in a softmax. Only rows whose
  /// `queries` are all real matter. False means that it cannot; true may rest on a run-time check.
  bool hides_padding(Value term, const TokenAxes& key, const std::vector<TokenAxes>& queries);

  /// Fails each call in which `pick`, a slice or a gather, takes an element of a padded token.
  void require_real(Value pick, const TokenAxes& axes);

 private:
  bool depends_on_mask(Value value);
  std::vector<Dim> token_at(const std::vector<Dim>& at, const TokenAxes& axes) const;
  Value is_real(const Shape& shape, const TokenAxes& axes) const;
  void check_hidden(Value term, const TokenAxes& key, const std::vector<TokenAxes>& queries);

  Value mask_;
  Grid grid_;
  /// By node id. It grows with the graph.
  std::vector<bool> depends_;
};

}  // namespace supple::passes::padding
