#include "shape/bounds.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace supple {
namespace {

bool is_infinite(int64_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }

int64_t saturating_multiply(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  int64_t product = 0;
  if (!is_infinite(a) && !is_infinite(b) && !__builtin_mul_overflow(a, b, &product)) return product;
  return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
}

/// Adds two bounds of the same side; `unbounded` is that side's infinity.
int64_t add_bounds(int64_t a, int64_t b, int64_t unbounded) {
  int64_t sum = 0;
  return a == unbounded || b == unbounded || __builtin_add_overflow(a, b, &sum) ? unbounded : sum;
}

Interval multiply(Interval a, Interval b) {
  const auto [low, high] =
      std::minmax({saturating_multiply(a.low, b.low), saturating_multiply(a.low, b.high),
                   saturating_multiply(a.high, b.low), saturating_multiply(a.high, b.high)});
  return {low, high};
}

Interval divide(Interval a, Interval b) {
  const int64_t least = std::max<int64_t>(b.low, 1);
  const int64_t most = std::max(b.high, least);
  const auto quotient = [](int64_t x, int64_t y) {
    return is_infinite(x) ? x : (x / y) - (x % y < 0 ? 1 : 0);
  };
  return {quotient(a.low, a.low < 0 ? least : most), quotient(a.high, a.high < 0 ? most : least)};
}

/// Proves `dim >= 0` by replacing its newest atom with that atom's bounds, until intervals decide.
class Prover {
 public:
  bool nonnegative(const Dim& dim) {
    const Interval interval = interval_of(dim);
    if (interval.low >= 0) return true;
    if (interval.high < 0 || --steps_left_ < 0) return false;

    // dim == scale * atom + rest.
    const AtomPointer atom = dim.terms().back().factors.back();
    std::vector<Term> scale_terms;
    for (Term term : dim.terms()) {
      if (term.factors.back()->hash != atom->hash || Dim(term.factors.back()) != Dim(atom)) continue;
      term.factors.pop_back();
      scale_terms.push_back(std::move(term));
    }
    const Dim scale(0, std::move(scale_terms));
    const Dim rest = dim - scale * Dim(atom);
    if (nonnegative(scale)) return eliminate(*atom, scale, rest, true);
    return nonnegative(-scale) && eliminate(*atom, scale, rest, false);
  }

 private:
  /// Proves `scale * atom + rest >= 0`. When `rising`, the scale is not negative and the atom's least value
  /// counts.
  bool eliminate(const Atom& atom, const Dim& scale, const Dim& rest, bool rising) {
    const auto holds_at = [&](const Dim& value) { return nonnegative(scale * value + rest); };
    switch (atom.kind) {
      case Atom::Kind::Symbol: {
        const std::optional<Dim>& bound = rising ? atom.lower : atom.upper;
        return bound && holds_at(*bound);
      }
      case Atom::Kind::Min:
      case Atom::Kind::Max:
        if (rising == (atom.kind == Atom::Kind::Max)) return std::ranges::any_of(atom.arguments, holds_at);
        return std::ranges::all_of(atom.arguments, holds_at);
      case Atom::Kind::Broadcast: return std::ranges::all_of(atom.arguments, holds_at);
      case Atom::Kind::FloorDiv: break;
    }
    // With q = a / b, the product q * b lies in [a - b + 1, a].
    const Dim& a = atom.arguments[0];
    const Dim& b = atom.arguments[1];
    const Dim multiple = rising ? a - b + 1 : a;
    if (const auto ratio = exact_div(scale, b); ratio && nonnegative(*ratio * multiple + rest)) return true;
    if (nonnegative(scale * multiple + rest * b + b - 1)) return true;
    const int64_t bound = rising ? atom.interval.low : atom.interval.high;
    return !is_infinite(bound) && holds_at(bound);
  }

  /// A count, never a clock, so that the same model always compiles to the same code.
  int steps_left_ = 64;
};

/// The divisor, if `dim` is known to be a remainder by one that is free of `symbol`.
std::optional<Dim> modulus_of(const Dim& dim, const Symbol& symbol) {
  for (const Term& term : dim.terms()) {
    for (const AtomPointer& atom : term.factors) {
      if (atom->kind == Atom::Kind::FloorDiv && !depends_on(atom->arguments[1], symbol) &&
          dim == atom->arguments[0] - atom->arguments[1] * Dim(atom))
        return atom->arguments[1];
    }
  }
  return std::nullopt;
}

std::optional<Dim> bound_over(const Atom& atom, End end, const Symbol& symbol, const Dim& low,
                              const Dim& high) {
  if (atom.kind == Atom::Kind::Symbol) return end == End::Least ? low : high;
  if (atom.kind == Atom::Kind::Broadcast ||
      (atom.kind == Atom::Kind::FloorDiv && depends_on(atom.arguments[1], symbol)))
    return std::nullopt;
  std::vector<Dim> arguments;
  for (const Dim& argument : atom.arguments) {
    const std::optional<Dim> bound = bound_over(argument, end, symbol, low, high);
    if (!bound) return std::nullopt;
    arguments.push_back(*bound);
  }
  return apply_atom(atom.kind, arguments);
}

}  // namespace

std::optional<Dim> bound_over(const Dim& dim, End end, const Symbol& symbol, const Dim& low,
                              const Dim& high) {
  if (!depends_on(dim, symbol)) return dim;
  const End other = end == End::Least ? End::Most : End::Least;
  if (const std::optional<Dim> stride = stride_of(dim, symbol);
      stride && (is_nonnegative(*stride) || is_nonnegative(-*stride)))
    return dim + *stride * (((is_nonnegative(*stride) ? end : other) == End::Least ? low : high) - symbol);
  if (const std::optional<Dim> modulus = modulus_of(dim, symbol)) return end == End::Least ? 0 : *modulus - 1;
  Dim sum = dim.constant_term();
  for (Term term : dim.terms()) {
    const auto varies = [&](const AtomPointer& factor) { return depends_on(Dim(factor), symbol); };
    const auto found = std::ranges::find_if(term.factors, varies);
    const AtomPointer atom = found == term.factors.end() ? nullptr : *found;
    if (std::erase_if(term.factors, varies) > 1) return std::nullopt;
    const Dim scale(0, {term});
    if (atom && !is_nonnegative(scale) && !is_nonnegative(-scale)) return std::nullopt;
    const std::optional<Dim> bound =
        atom ? bound_over(*atom, is_nonnegative(scale) ? end : other, symbol, low, high) : Dim(1);
    if (!bound) return std::nullopt;
    sum = sum + scale * *bound;
  }
  return sum;
}

Interval interval_of(const Dim& dim) {
  Interval sum{dim.constant_term(), dim.constant_term()};
  for (const Term& term : dim.terms()) {
    Interval value{term.coefficient, term.coefficient};
    for (const AtomPointer& factor : term.factors) value = multiply(value, factor->interval);
    sum = {add_bounds(sum.low, value.low, INT64_MIN), add_bounds(sum.high, value.high, INT64_MAX)};
  }
  return sum;
}

Interval interval_of(Atom::Kind kind, std::span<const Dim> arguments) {
  Interval result = interval_of(arguments.front());
  for (const Dim& argument : arguments.subspan(1)) {
    const Interval next = interval_of(argument);
    if (kind == Atom::Kind::FloorDiv) return divide(result, next);
    result.low = kind == Atom::Kind::Max ? std::max(result.low, next.low) : std::min(result.low, next.low);
    result.high =
        kind == Atom::Kind::Min ? std::min(result.high, next.high) : std::max(result.high, next.high);
  }
  return result;
}

bool is_nonnegative(const Dim& dim) { return is_at_most(0, dim); }

bool is_at_most(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a.constant_term() <= b.constant_term();
  if (a == INT64_MIN || b == INT64_MAX) return true;
  try {
    return Prover().nonnegative(b - a);
  } catch (const ModelError&) {
    return false;  // The proof overflowed.
  }
}

bool is_within(const Dim& index, const Dim& extent) {
  return is_nonnegative(index) && is_at_most(index + 1, extent);
}

bool may_equal(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a == b;
  const Dim difference = a - b;
  // A linear equation has integer solutions only if the coefficients' common divisor divides the constant.
  int64_t divisor = 0;
  for (const Term& term : difference.terms()) divisor = std::gcd(divisor, term.coefficient);
  if (divisor > 1 && difference.constant_term() % divisor != 0) return false;
  return !is_at_most(1, difference) && !is_at_most(difference, -1);
}

int64_t likely_value(const Dim& dim) {
  static constexpr int64_t kLikelySize = 64;
  try {
    return evaluate(dim, [](const Atom& symbol) {
      return std::clamp(kLikelySize, symbol.interval.low, symbol.interval.high);
    });
  } catch (const ModelError&) {
    return INT64_MAX;
  }
}

}  // namespace supple
