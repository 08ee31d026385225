#pragma once

#include "kernel/kernel.h"

// The typing rules of the kernel language.
namespace supple {

/// Thrown on finding the type of a temporary that was first given only a literal, as in `sum = 0`. The parser
/// then starts again.
struct Retyped {
  std::string temporary;
  DType dtype;
};

/// An expression as it is read. One that holds only literals and sizes has no type until it meets one.
class Operand {
 public:
  /// `guess` names a temporary whose type, which is only a guess, decided this one's.
  explicit Operand(Expr typed, std::string guess = {}, int depth = 1);
  static Operand number(const Token& token, bool is_negative);
  static Operand size(const Dim& value);

  /// A function of operands that must agree in type. `make` gets them in that type.
  struct Function {
    std::function<Expr(const std::vector<Expr>&)> make;
    /// Whether the result has that type too. If not, operands that have none take their natural one.
    bool keeps_type = true;
    bool needs_floats = false;
    /// Whether whole numbers give the same result in any type.
    bool is_exact = true;
    /// The depth of any expression that `make` holds.
    int depth = 0;
  };
  static Operand apply(const Place& place, const Function& function, const std::vector<Operand>& operands);

  /// Its own type; else f32 if it holds a fraction, and i64 if not.
  DType natural_type() const;
  bool is_typed() const { return static_cast<bool>(typed_); }
  const std::string& guess() const { return guess_; }
  int depth() const { return depth_; }

  /// The expression in `dtype` if it has no type, and otherwise in its own.
  Expr as(DType dtype, const Place& place) const;
  Expr natural(const Place& place) const { return as(natural_type(), place); }
  /// Says that its type was meant to be `dtype`. Throws Retyped if it is another by a guess.
  void expect(DType dtype) const;

 private:
  struct Untyped;
  Operand() = default;

  Expr typed_;
  std::shared_ptr<Untyped> untyped_;
  std::string guess_;
  int depth_ = 1;
};

}  // namespace supple
