#pragma once

#include <array>

#include "kernel/scalar_op.h"

namespace supple {

/// How tightly an expression of the kernel language binds, loosest first.
enum class Precedence : std::uint8_t { Or, And, Comparison, Sum, Product, Unary };

constexpr Precedence tighter(Precedence level) {
  return static_cast<Precedence>(static_cast<int>(level) + 1);
}

/// A binary operator. All associate to the left.
struct Infix {
  ScalarOp op;
  std::string_view mark;
  Precedence precedence;
  /// Whether it is `op` with its operands exchanged, or with its result negated.
  bool swaps = false;
  bool negates = false;
};

constexpr auto kInfixes = std::to_array<Infix>({
    {ScalarOp::Or, "||", Precedence::Or},
    {ScalarOp::And, "&&", Precedence::And},
    {ScalarOp::Equal, "==", Precedence::Comparison},
    {ScalarOp::Less, "<", Precedence::Comparison},
    {ScalarOp::LessEqual, "<=", Precedence::Comparison},
    {ScalarOp::Equal, "!=", Precedence::Comparison, false, true},
    {ScalarOp::Less, ">", Precedence::Comparison, true},
    {ScalarOp::LessEqual, ">=", Precedence::Comparison, true},
    {ScalarOp::Add, "+", Precedence::Sum},
    {ScalarOp::Sub, "-", Precedence::Sum},
    {ScalarOp::Mul, "*", Precedence::Product},
    {ScalarOp::Div, "/", Precedence::Product},
    {ScalarOp::Rem, "%", Precedence::Product},
});

}  // namespace supple
