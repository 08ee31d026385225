// The operations that a polynomial cannot express, and the rules that avoid making an atom for them.
#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "shape/bounds.h"
#include "shape/dim.h"

namespace supple {
namespace {

Dim make_atom(Atom::Kind kind, std::vector<Dim> arguments) {
  Atom atom;
  atom.kind = kind;
  atom.hash = static_cast<size_t>(kind);
  for (const Dim& argument : arguments) {
    atom.hash = hash_combine(atom.hash, argument.hash());
    for (const Term& term : argument.terms()) {
      for (const AtomPointer& factor : term.factors) {
        atom.newest = std::max(atom.newest, factor->newest);
        atom.weight += factor->weight;
      }
    }
  }
  atom.interval = interval_of(kind, arguments);
  if (atom.interval.low == atom.interval.high) return atom.interval.low;
  atom.arguments = std::move(arguments);
  return Dim(std::make_shared<const Atom>(std::move(atom)));
}

int64_t floor_quotient(int64_t a, int64_t b) { return (a / b) - (a % b < 0 ? 1 : 0); }

/// All terms, with the constant as one that has no factors.
std::vector<Term> monomials(const Dim& dim) {
  std::vector<Term> terms;
  if (dim.constant_term() != 0) terms.push_back({dim.constant_term(), {}});
  terms.insert(terms.end(), dim.terms().begin(), dim.terms().end());
  return terms;
}

/// Removes one copy of `atom`, and says whether there was one.
bool remove_factor(std::vector<AtomPointer>& factors, const AtomPointer& atom) {
  const auto found = std::ranges::find_if(factors, [&](const AtomPointer& other) {
    return other->hash == atom->hash && Dim(other) == Dim(atom);
  });
  if (found == factors.end()) return false;
  factors.erase(found);
  return true;
}

std::optional<Dim> divide_term(Term term, const Term& divisor) {
  if (term.coefficient == INT64_MIN || term.coefficient % divisor.coefficient != 0) return std::nullopt;
  term.coefficient /= divisor.coefficient;
  for (const AtomPointer& factor : divisor.factors) {
    if (!remove_factor(term.factors, factor)) return std::nullopt;
  }
  return Dim(0, {std::move(term)});
}

Dim common_factor(Term a, const Term& b) {
  Term common{std::gcd(a.coefficient % b.coefficient, b.coefficient), {}};
  for (const AtomPointer& factor : b.factors) {
    if (factor->interval.low >= 0 && remove_factor(a.factors, factor)) common.factors.push_back(factor);
  }
  return {0, {std::move(common)}};
}

struct Division {
  Dim quotient;
  Dim remainder;
};

/// Long division by the divisor's leading term. The result always satisfies `a == quotient * b + remainder`.
Division divide(const Dim& a, const Dim& b) {
  const Term lead = monomials(b).back();
  Division result{0, a};
  Division best = result;
  for (bool progress = true; progress;) {
    progress = false;
    const std::vector<Term> terms = monomials(result.remainder);
    for (auto term = terms.rbegin(); term != terms.rend() && !progress; ++term) {
      if (const std::optional<Dim> part = divide_term(*term, lead)) {
        result = {result.quotient + *part, result.remainder - *part * b};
        progress = true;
      }
    }
    // Dividing by a sum can trade one term for several, which helps nobody.
    if (result.remainder.terms().size() < best.remainder.terms().size() ||
        (result.remainder.terms().size() == best.remainder.terms().size() && monomials(b).size() == 1) ||
        result.remainder == 0) {
      best = result;
    }
  }
  return best;
}

/// `(g * x + y) / (g * d)` is `x / d` when `0 <= y < g`.
std::optional<Dim> cancel_common_factor(const Dim& a, const Dim& b) {
  const std::vector<Term> divisor = monomials(b);
  if (divisor.size() != 1) return std::nullopt;
  for (const Term& term : a.terms()) {
    const Dim factor = common_factor(term, divisor.front());
    if (factor == 1 || factor == b) continue;
    auto [x, y] = divide(a, factor);
    if (const auto size = factor.constant()) {
      const int64_t carried = floor_quotient(y.constant_term(), *size);
      x = x + carried;
      y = y - carried * *size;
    }
    if (is_within(y, factor)) return floor_div(x, divide(b, factor).quotient);
  }
  return std::nullopt;
}

/// `(x / c + k) / d` is `(x + k * c) / (c * d)`.
std::optional<Dim> merge_nested_division(const Dim& a, const Dim& b) {
  const Dim variable = a - a.constant_term();
  const Atom* inner = variable.as_atom();
  if (inner == nullptr || inner->kind != Atom::Kind::FloorDiv) return std::nullopt;
  const Dim& c = inner->arguments[1];
  if (a.constant_term() != 0 && !c.is_constant()) return std::nullopt;
  // A product of sums cannot be factored again, so the merged form would hide the inner quotient for good.
  if (monomials(c).size() > 1 || monomials(b).size() > 1) return std::nullopt;
  return floor_div(inner->arguments[0] + c * a.constant_term(), c * b);
}

/// The operands of an associative operation: those of `dim` if it is one, or else `dim` itself.
std::vector<Dim> operands_of(Atom::Kind kind, const Dim& dim) {
  const Atom* atom = dim.as_atom();
  return atom != nullptr && atom->kind == kind ? atom->arguments : std::vector{dim};
}

Dim extremum(Atom::Kind kind, const Dim& a, const Dim& b) {
  const auto beats = [&](const Dim& x, const Dim& y) {
    return kind == Atom::Kind::Min ? is_at_most(x, y) : is_at_most(y, x);
  };
  if (beats(a, b)) return a;
  if (beats(b, a)) return b;
  return std::is_lt(a.order(b)) ? make_atom(kind, {b, a}) : make_atom(kind, {a, b});
}

}  // namespace

Dim floor_div(const Dim& a, const Dim& b) {
  if (b.is_constant() && b.constant_term() <= 1) return a;
  if (a.is_constant() && b.is_constant()) return floor_quotient(a.constant_term(), b.constant_term());
  auto [quotient, remainder] = divide(a, b);
  if (const auto divisor = b.constant()) {
    const int64_t carried = floor_quotient(remainder.constant_term(), *divisor);
    quotient = quotient + carried;
    remainder = remainder - Dim(carried) * b;
  }
  if (remainder == 0 || is_within(remainder, b)) return quotient;
  if (const auto simpler = cancel_common_factor(remainder, b)) return quotient + *simpler;
  if (const auto simpler = merge_nested_division(remainder, b)) return quotient + *simpler;
  return quotient + make_atom(Atom::Kind::FloorDiv, {remainder, b});
}

Dim ceil_div(const Dim& a, const Dim& b) { return floor_div(a + b - 1, b); }
Dim mod(const Dim& a, const Dim& b) { return a - b * floor_div(a, b); }

std::optional<Dim> exact_div(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  const Division division = divide(a, b);
  return division.remainder == 0 ? std::optional(division.quotient) : std::nullopt;
}

Dim min(const Dim& a, const Dim& b) { return extremum(Atom::Kind::Min, a, b); }
Dim max(const Dim& a, const Dim& b) { return extremum(Atom::Kind::Max, a, b); }
Dim clamp(const Dim& value, const Dim& low, const Dim& high) { return min(max(value, low), high); }

Dim broadcast(const Dim& a, const Dim& b) {
  if (a == 1 || a == b) return b;
  if (b == 1 || !may_equal(a, 1)) return a;
  if (!may_equal(b, 1)) return b;
  // Sizes that broadcast are 1 or equal, so neither their order nor a repeat matters.
  DimSet sizes;
  for (const Dim& side : {a, b}) {
    for (const Dim& size : operands_of(Atom::Kind::Broadcast, side)) sizes.insert(size);
  }
  return make_atom(Atom::Kind::Broadcast, {sizes.begin(), sizes.end()});
}

Dim is_less(const Dim& a, const Dim& b) {
  if (is_at_most(b, a)) return 0;
  return is_at_most(a + 1, b) ? 1 : clamp(b - a, 0, 1);
}

Dim is_equal(const Dim& a, const Dim& b) { return 1 - is_less(a, b) - is_less(b, a); }

Dim choose(const Dim& condition, const Dim& if_true, const Dim& if_false) {
  if (const auto known = condition.constant()) return *known != 0 ? if_true : if_false;
  return if_false + condition * (if_true - if_false);
}

Dim apply_atom(Atom::Kind kind, std::span<const Dim> arguments) {
  switch (kind) {
    case Atom::Kind::FloorDiv: return floor_div(arguments[0], arguments[1]);
    case Atom::Kind::Min: return min(arguments[0], arguments[1]);
    case Atom::Kind::Max: return max(arguments[0], arguments[1]);
    case Atom::Kind::Broadcast:
      return std::accumulate(arguments.begin(), arguments.end(), Dim(1),
                             [](const Dim& a, const Dim& b) { return broadcast(a, b); });
    case Atom::Kind::Symbol: break;
  }
  SUPPLE_BUG("a symbol has no arguments");
}

}  // namespace supple
