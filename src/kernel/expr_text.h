#pragma once

#include "kernel/expr.h"
#include "shape/dim_text.h"

// Expressions in the kernel language. Besides the scalar ops by name, there are:
//
//     1.5   7   true   i32(7)   f16(x)     literals of type f32, i64 and bool; other literals; casts
//     + - * / == < <= && || !              `/` floors sizes; on integer data it is spelled `div`
//     select(c, a, b)   blend(c, a, b)     a Guard, and the scalar op that evaluates both sides
//     check(c, x, failure, sizes...)       a Check
//     $0                                   a shared subexpression
namespace supple {

/// Expressions as text, with what they share named once.
struct ExprText {
  /// Such as "$0 = exp(x[i])". Each may use those before it.
  std::vector<std::string> definitions;
  /// One for each expression.
  std::vector<std::string> values;
};

ExprText to_text(const std::vector<Expr>& exprs, SymbolNames& names);

/// One expression, on one line: "let $0 = exp(x[i]) in $0 * $0". It may hold the loop IR's kinds too.
std::string to_text(const Expr& expr, SymbolNames& names);
std::string to_text(const Expr& expr);

}  // namespace supple
