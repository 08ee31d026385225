#pragma once

#include "kernel/infix.h"
#include "kernel/operand.h"
#include "kernel/text.h"

namespace supple {

/// Whether a condition compares indices or sizes anywhere.
bool tests_indices(const Expr& condition);

/// Reads the expressions of one statement, or of one `for` line.
class ExprParser {
 public:
  /// An index of the statement, whose range is not known yet.
  struct Index {
    Symbol symbol;
    Place place;
  };
  /// A size by which something is divided.
  struct Divisor {
    Dim value;
    Place place;
  };

  /// `values` are the sizes and the indices of the loops around. `guesses` says, of each temporary whose type
  /// is a guess, whose that guess is.
  ExprParser(Lexer& lexer, Definition& definition, const std::map<std::string, Dim>& values,
             const std::map<std::string, std::string>& guesses)
      : lexer_(lexer), definition_(definition), values_(values), guesses_(guesses) {}

  Operand expression(Precedence loosest = Precedence::Or);
  /// "[i, j + 1]", or nothing.
  std::vector<Expr> subscripts();
  /// An expression of sizes and indices.
  Dim bound();
  /// "$0 = exp(x[i])", which later expressions may use.
  void definition();

  /// The names that meant nothing else, in the order in which they appeared.
  const std::vector<Index>& indices() const { return indices_; }
  const std::vector<Divisor>& divisors() const { return divisors_; }

 private:
  Operand unary();
  Operand primary();
  Operand name();
  Operand element();
  Operand infix(const Token& mark, const Infix& row, const Operand& left, const Operand& right);
  static Operand scalar_op(const Place& place, ScalarOp op, const std::vector<Operand>& operands);
  /// `/` and `%`, which floor sizes and subscripts.
  Operand divide(const Place& place, ScalarOp op, const Operand& left, const Operand& right);
  Operand call();
  static Operand conversion(const Token& name, DType dtype, const std::vector<Operand>& operands);
  static Operand choice(const Token& name, const std::vector<Operand>& operands);
  Operand check(const Token& name, const std::vector<Operand>& operands) const;

  Lexer& lexer_;
  Definition& definition_;
  const std::map<std::string, Dim>& values_;
  const std::map<std::string, std::string>& guesses_;
  std::map<std::string, Operand> definitions_;
  std::vector<Index> indices_;
  std::vector<Divisor> divisors_;
  int subscript_depth_ = 0;
  /// The depth of the deepest subscript so far.
  int deepest_subscript_ = 0;
};

}  // namespace supple
