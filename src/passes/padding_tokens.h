#pragma once

#include "graph/graph.h"

// Where the tokens of a padded batch lie in a tensor, and how ops move them.
namespace supple::passes::padding {

/// A part of one subscript: `subscript / stride % extent`. A reshape may merge several into one axis.
struct Digit {
  int64_t axis = 0;
  Dim stride = 1;

  bool operator==(const Digit& other) const = default;
};

/// The two digits that say which token an element belongs to. Attention scores have two such pairs, one for
/// the query and one for the key.
struct TokenAxes {
  Digit sequence;
  Digit position;

  bool operator==(const TokenAxes& other) const = default;
};

/// The [batch, length] of a mask. `length` is not the constant 1.
struct Grid {
  Dim batch;
  Dim length;

  /// A batch that is fixed at 1 has no axis to follow, so its digit always sits just above the position's.
  TokenAxes axes(const Digit& sequence, const Digit& position) const;
  /// The axes of a shape that starts with the batch and the length.
  std::optional<TokenAxes> leading_axes(const Shape& shape) const;
  /// Where the tokens of one operand lie in the result. Nothing if the node mixes, drops or splits them.
  std::optional<TokenAxes> follow(const TokenAxes& axes, Value node, size_t operand) const;
  /// `shape` for one sequence of `tokens` positions.
  Shape packed_shape(Shape shape, const TokenAxes& axes, const Dim& tokens) const;

  /// A [batch, length] tensor, laid along `axes` so that it broadcasts to `shape`.
  Value spread(Value per_token, const Shape& shape, const TokenAxes& axes) const;
  /// What lies before, between and after the two digits in `shape`, as three sizes.
  Shape around(const Shape& shape, const TokenAxes& axes) const;
  /// Whether the sequence's digit is the more significant.
  bool is_batch_first(const TokenAxes& axes) const;
};

}  // namespace supple::passes::padding
