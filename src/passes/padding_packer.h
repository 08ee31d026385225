#pragma once

#include "passes/padding_tokens.h"

namespace supple::passes::padding {

/// Moves values between the padded layout and the packed one, in which the real tokens of all sequences are
/// one long sequence: [batch, heads, length, 64] becomes [1, heads, tokens, 64].
class Packer {
 public:
  /// Adds the nodes that count and number the real tokens.
  explicit Packer(Value mask);

  Shape packed_shape(const Shape& shape, const TokenAxes& axes) const {
    return grid_.packed_shape(shape, axes, tokens_);
  }

  Value pack(Value padded, const TokenAxes& axes) const;
  /// The value of this `shape` that has zeros at padding.
  Value unpack(Value packed, const Shape& shape, const TokenAxes& axes) const;
  /// `padded` with zeros at padding.
  Value clear(Value padded, const TokenAxes& axes) const;

 private:
  Value pack_broadcast(Value source, const Shape& shape, const TokenAxes& axes) const;
  Value take(Value x, const Shape& shape, const TokenAxes& axes, const Grid& from, Value sequences,
             Value positions) const;

  Grid grid_;
  Dim tokens_;
  /// For each of [batch, length]: whether it is real, and its place among the tokens.
  Value real_;
  Value places_;
  /// For each of [1, tokens]: where it came from.
  Value sequences_;
  Value positions_;
};

}  // namespace supple::passes::padding
