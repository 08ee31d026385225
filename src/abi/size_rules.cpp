#include "abi/size_rules.h"

#include <algorithm>

#include "base/error.h"

namespace supple {
namespace {

using Op = SizeRules::Op;

/// As generated code computes it: sums and products wrap, and a divisor is at least 1.
int64_t apply(Op op, int64_t a, int64_t b) {
  switch (op) {
    case Op::Add: return static_cast<int64_t>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
    case Op::Multiply:
      return static_cast<int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
    case Op::Divide: return a < 0 ? ~(~a / std::max<int64_t>(b, 1)) : a / std::max<int64_t>(b, 1);
    case Op::Minimum: return std::min(a, b);
    case Op::Maximum: return std::max(a, b);
    case Op::Broadcast: return a == 1 ? b : a;
    default: SUPPLE_BUG("a formula has no such operation");
  }
}

}  // namespace

std::optional<size_t> SizeRules::symbol_of(int64_t formula) const {
  if (formula == kUnknown || formulas.at(formula).op != Op::Symbol) return std::nullopt;
  return formulas[formula].a;
}

Integers SizeRules::evaluate(const Integers& values) const {
  Integers results;
  results.reserve(formulas.size());
  for (const auto& [op, a, b] : formulas) {
    if (op == Op::Constant) {
      results.push_back(a);
    } else {
      results.push_back(op == Op::Symbol ? values.at(a) : apply(op, results.at(a), results.at(b)));
    }
  }
  return results;
}

}  // namespace supple
