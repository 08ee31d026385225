#pragma once

#include "kernel/infix.h"
#include "kernel/kernel.h"
#include "shape/dim_text.h"

namespace supple {

/// Reads the expressions of one statement, as expr_text.h describes them.
class ExprParser {
 public:
  /// `kernel` supplies the tensors and the failures.
  ExprParser(Lexer& lexer, SymbolScope& symbols, const Kernel& kernel)
      : lexer_(lexer), symbols_(symbols), kernel_(kernel) {}

  Expr expression(Precedence loosest = Precedence::Or);
  /// "x[i, j]", as a Read.
  Expr element();
  /// "$0 = exp(x[i])", which later expressions may use.
  void definition();

 private:
  Expr unary();
  Expr primary();
  Expr call();
  Expr conversion();
  Expr check(const Token& where, const std::vector<Expr>& operands) const;
  std::vector<Expr> arguments();

  Lexer& lexer_;
  SymbolScope& symbols_;
  const Kernel& kernel_;
  std::map<std::string, Expr> definitions_;
};

/// The kernel's input, output or temporary of that name, or null.
const KernelTensor* find_tensor(const Kernel& kernel, const std::string& name);

}  // namespace supple
