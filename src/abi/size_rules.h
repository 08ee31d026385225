#pragma once

#include <string>

#include "base/tensor.h"

namespace supple {

/// What is known of a model's sizes without running it: enough to tell the shapes of its outputs, and to make
/// up inputs for it. No call reads this, since the host program has the same arithmetic compiled.
struct SizeRules {
  /// In place of a formula's position, where data decides.
  static constexpr int64_t kUnknown = -1;

  /// The numbers are stored: only append.
  enum class Op : std::uint8_t { Constant, Symbol, Add, Multiply, Divide, Minimum, Maximum, Broadcast };

  /// For a constant, `a` is its value, and for a symbol its position. Else `a` and `b` are earlier formulas.
  struct Formula {
    Op op = Op::Constant;
    int64_t a = 0;
    int64_t b = 0;
  };

  /// A size that the inputs choose.
  struct Symbol {
    std::string name;
    int64_t least = 0;
    int64_t most = INT64_MAX;
  };

  /// That a formula is 0, or that it is not negative.
  struct Condition {
    int64_t formula = 0;
    bool is_zero = false;
    /// Otherwise it is an estimate of what keeps subscripts in range.
    bool is_required = true;
    /// The formulas of the sizes that its error would name.
    Integers mentioned = {};
  };

  std::vector<Symbol> symbols;
  std::vector<Formula> formulas;
  /// The formula of each axis.
  std::vector<Integers> inputs;
  std::vector<Integers> outputs;
  std::vector<Condition> conditions;
  /// For each input, the formula of a size that its elements must stay below, being subscripts, or kUnknown.
  Integers index_limits;

  /// The position of the symbol that a formula is, if it is one.
  std::optional<size_t> symbol_of(int64_t formula) const;
  /// The value of every formula, given that of every symbol.
  Integers evaluate(const Integers& values) const;
};

}  // namespace supple
