// Seeded properties: whatever the algebra, the prover or the facts conclude must hold when sizes get values.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/error.h"
#include "shape/bounds.h"
#include "shape/dim_text.h"
#include "shape/facts.h"
#include "support/tensors.h"

namespace supple::test {
namespace {

constexpr int kTrials = 3000;

/// A Dim, and beside it what plain integer arithmetic gives at each of the sample points.
struct Sampled {
  Dim dim;
  Integers values;
};

int64_t floored(int64_t a, int64_t b) { return (a - (((a % b) + b) % b)) / b; }

/// Makes random formulas over sizes, indices and a symbol that may be negative.
class Shapes : public testing::Test {
 protected:
  Shapes() {
    for (int64_t n = 0; n <= 7; ++n) {
      for (int64_t m = 1; m <= 4; ++m) {
        for (int64_t i = 0; i < m; ++i) {
          points.push_back({{size, n}, {width, m}, {index, i}, {lane, pick(0, 3)}, {offset, pick(-6, 6)}});
        }
      }
    }
  }

  int64_t pick(int64_t low, int64_t high) { return low + static_cast<int64_t>(random() % (high - low + 1)); }

  static int64_t at(const Dim& dim, const DimMap<Dim>& point) {
    return evaluate(dim, [&](const Atom& symbol) {
      const auto found =
          std::ranges::find(point, &symbol, [](const auto& entry) { return entry.first.as_atom(); });
      return found->second.constant_term();
    });
  }

  Sampled sampled(const Dim& dim) const {
    Sampled result{dim, {}};
    for (const DimMap<Dim>& point : points) result.values.push_back(at(dim, point));
    return result;
  }

  template <typename Operation>
  static Sampled combined(const Dim& dim, const Sampled& a, const Sampled& b, Operation operation) {
    Sampled result{dim, a.values};
    std::ranges::transform(a.values, b.values, result.values.begin(), operation);
    return result;
  }

  Sampled divisor() {
    const std::vector<Dim> divisors = {2, 3, 4, 8, width, 2 * width, 4 * width, size + 1, width * (size + 1)};
    return sampled(divisors[pick(0, std::ssize(divisors) - 1)]);
  }

  Sampled formula(int depth = 3) {
    if (depth == 0) {
      const std::vector<Dim> leaves = {
          pick(-4, 8), size, width, index, lane, offset, 4 * index + lane, size * width + index};
      return sampled(leaves[pick(0, std::ssize(leaves) - 1)]);
    }
    const Sampled a = formula(depth - 1);
    const int64_t kind = pick(0, 9);
    const Sampled b = kind < 3 ? divisor() : formula(static_cast<int>(pick(0, depth - 1)));
    using Int = int64_t;
    switch (kind) {
      case 0: return combined(floor_div(a.dim, b.dim), a, b, floored);
      case 1: return combined(ceil_div(a.dim, b.dim), a, b, [](Int x, Int y) { return -floored(-x, y); });
      case 2: return combined(mod(a.dim, b.dim), a, b, [](Int x, Int y) { return x - (y * floored(x, y)); });
      case 3: return combined(a.dim + b.dim, a, b, std::plus());
      case 4: return combined(a.dim - b.dim, a, b, std::minus());
      case 5: return combined(a.dim * b.dim, a, b, std::multiplies());
      case 6: return combined(min(a.dim, b.dim), a, b, [](Int x, Int y) { return std::min(x, y); });
      case 7: return combined(max(a.dim, b.dim), a, b, [](Int x, Int y) { return std::max(x, y); });
      case 8: return combined(is_less(a.dim, b.dim), a, b, std::less());
      default: return combined(is_equal(a.dim, b.dim), a, b, std::equal_to());
    }
  }

  /// Whether `relation` holds between the two at every point.
  template <typename Relation>
  static bool always(const Sampled& a, Relation relation, const Sampled& b) {
    return std::ranges::equal(a.values, b.values, relation);
  }

  std::mt19937_64 random{1};
  const Symbol size = Symbol::size("size");
  const Symbol width = Symbol::bounded("width", Dim(1), std::nullopt);
  const Symbol index = Symbol::index("index", width);
  const Symbol lane = Symbol::index("lane", 4);
  const Symbol offset = Symbol::bounded("offset", std::nullopt, std::nullopt);
  std::vector<DimMap<Dim>> points;
};

TEST_F(Shapes, SimplificationKeepsValues) {
  for (int trial = 0; trial < kTrials; ++trial) {
    const Sampled a = formula();
    ASSERT_EQ(sampled(a.dim).values, a.values) << a.dim.str();
    const int64_t point = pick(0, std::ssize(points) - 1);
    ASSERT_EQ(substitute(a.dim, points[point]).constant(), a.values[point]) << a.dim.str();
  }
}

TEST_F(Shapes, PolynomialsAreCanonical) {
  for (int trial = 0; trial < kTrials / 10; ++trial) {
    const Dim a = formula(2).dim;
    const Dim b = formula(2).dim;
    const Dim c = formula(1).dim;
    ASSERT_TRUE((a + b) * c == c * b + a * c);
    ASSERT_EQ(((a * b) * c).hash(), (a * (c * b)).hash());
    ASSERT_TRUE(a - b + b == a);
    ASSERT_TRUE(min(a, b) == min(b, a) || is_at_most(a, b));
    if (const auto quotient = exact_div(a * c, c)) {
      ASSERT_TRUE(*quotient == a);
    }
  }
}

TEST_F(Shapes, TheProverNeverProvesAFalsehood) {
  int proofs = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Sampled a = formula(static_cast<int>(pick(1, 3)));
    const Sampled b = formula(static_cast<int>(pick(0, 2)));
    const Interval interval = interval_of(a.dim);
    ASSERT_LE(interval.low, std::ranges::min(a.values)) << a.dim.str();
    ASSERT_GE(interval.high, std::ranges::max(a.values)) << a.dim.str();
    ASSERT_TRUE(may_equal(a.dim, b.dim) || always(a, std::not_equal_to(), b)) << (a.dim - b.dim).str();
    // The claims that are false by the least are those that a mistake would let through.
    const int64_t gap = std::ranges::min(combined(0, b, a, std::minus()).values);
    ASSERT_FALSE(is_at_most(a.dim + gap + 1, b.dim)) << a.dim.str() << " against " << b.dim.str();
    proofs += is_at_most(a.dim + gap, b.dim) ? 1 : 0;
  }
  EXPECT_GT(proofs, kTrials / 20);
}

TEST_F(Shapes, TheProverKnowsWhatSubscriptsNeed) {
  const Symbol row = Symbol::index("row", size);
  const Symbol flat = Symbol::index("flat", size * width);
  EXPECT_TRUE(is_within(row * width + index, size * width));
  EXPECT_TRUE(is_within(floor_div(flat, width), size));
  EXPECT_TRUE(is_within(mod(flat, width), width));
  EXPECT_TRUE(is_within(2 * Symbol::index("half", floor_div(size, 2)) + 1, size));
  EXPECT_TRUE(is_at_most(size, ceil_div(size, 8) * 8));
  EXPECT_FALSE(is_within(row + 1, size));
}

TEST_F(Shapes, DivisionsCancel) {
  EXPECT_EQ(floor_div(size * width + index, width).str(), "size");
  EXPECT_EQ(mod(size * width + index, width).str(), "index");
  EXPECT_EQ(floor_div(4 * size + lane, 8).str(), "size / 2");
  EXPECT_EQ(floor_div(floor_div(size + 1, 2) + 1, 2).str(), "(size + 3) / 4");
  const Shape shape = {size, width, 4};
  EXPECT_EQ(flatten(unflatten(offset, shape), shape).str(), "offset");
}

TEST_F(Shapes, StridesAreFoundOnlyInLinearTerms) {
  EXPECT_TRUE(stride_of(3 * size * index + index + lane, index) == 3 * size + 1);
  EXPECT_TRUE(stride_of(size, index) == Dim(0));
  EXPECT_FALSE(stride_of(floor_div(index, 2), index));
  EXPECT_FALSE(stride_of(index * index, index));
}

TEST_F(Shapes, OverflowIsAModelError) {
  EXPECT_THROW(size * INT64_MAX * 2, ModelError);
  EXPECT_THROW(Dim(INT64_MAX) + 1, ModelError);
  EXPECT_TRUE(min(size, INT64_MAX) == size);
}

TEST_F(Shapes, TextReadsBack) {
  SymbolScope scope;
  for (const Symbol& symbol : {size, width, index, lane, offset}) scope.emplace(symbol.name(), symbol);
  for (int trial = 0; trial < kTrials; ++trial) {
    const Sampled a = formula();
    Lexer lexer(a.dim.str());
    ASSERT_EQ(sampled(parse_dim(lexer, scope)).values, a.values) << a.dim.str();
    ASSERT_TRUE(lexer.at(Token::Kind::LineEnd)) << a.dim.str();
  }
}

TEST_F(Shapes, DeclarationsKeepBoundsAndTellNamesakesApart) {
  const std::string text = SymbolNames().declaration(
      {index, offset, Symbol::size("width", 512), Symbol::size("a b"), Symbol::bounded("nan", Dim(2), size)});
  EXPECT_EQ(text,
            "size size, width >= 1, index <= width - 1, offset >= -inf, width_2 <= 512, \"a b\", "
            "nan_2 >= 2 and <= size\n");
  Lexer lexer(text);
  SymbolScope scope;
  parse_declaration(lexer, scope);
  DimSet symbols;
  for (const auto& [name, symbol] : scope) symbols.insert(symbol);
  EXPECT_EQ(SymbolNames().declaration(symbols), text);
}

/// Makes random claims, and tracks the points where all of them hold.
class Claims : public Shapes {
 protected:
  struct Knowledge {
    Facts facts;
    std::vector<bool> possible;
    /// Each broadcast's result, and what it should be.
    std::vector<Sampled> broadcasts;
  };

  Sampled any_size() {
    const std::vector<Dim> sizes = {
        size,         width, pick(1, 4),   size + width,           2 * size,
        size * width, lane,  min(size, 3), floor_div(size + 1, 2), max(offset, 0)};
    return sampled(sizes[pick(0, std::ssize(sizes) - 1)]);
  }

  /// Returns false if the facts reject the claim, which they may do only if it is impossible.
  bool claim(Knowledge& known) {
    const Sampled a = any_size();
    const Sampled b = any_size();
    const int64_t kind = pick(0, 2);
    for (size_t i = 0; i < points.size(); ++i) {
      const int64_t x = a.values[i];
      const int64_t y = b.values[i];
      const bool holds = x == y || (kind == 1 && x < y) || (kind == 2 && (x == 1 || y == 1));
      known.possible[i] = known.possible[i] && holds;
    }
    try {
      if (kind == 0) known.facts.require_equal(a.dim, b.dim, "");
      if (kind == 1) known.facts.require_at_most(a.dim, b.dim, "");
      if (kind == 2) {
        const Dim result = known.facts.require_broadcast(a.dim, b.dim, "");
        known.broadcasts.push_back(
            combined(result, a, b, [](int64_t x, int64_t y) { return x == 1 ? y : x; }));
      }
    } catch (const ModelError&) {
      EXPECT_EQ(std::ranges::count(known.possible, true), 0) << a.dim.str() << " and " << b.dim.str();
      return false;
    }
    return true;
  }

  static bool passes_checks(const Facts& facts, const DimMap<Dim>& point) {
    return std::ranges::all_of(facts.requirements(), [&](const Requirement& requirement) {
      const int64_t value = at(requirement.value, point);
      return requirement.kind == Requirement::Kind::Zero ? value == 0 : value >= 0;
    });
  }

  static std::string describe(const Facts& facts) {
    std::string text;
    for (const Requirement& requirement : facts.requirements()) {
      text += "\n  " + requirement.value.str() +
              (requirement.kind == Requirement::Kind::Zero ? " == 0" : " >= 0");
    }
    return text;
  }
};

TEST_F(Claims, ChecksPassExactlyWhereTheClaimsHoldAndConclusionsHoldThere) {
  for (int trial = 0; trial < kTrials; ++trial) {
    Knowledge known{{}, std::vector(points.size(), true), {}};
    if (!claim(known) || !claim(known) || (trial % 2 == 0 && !claim(known))) continue;
    const Sampled a = trial % 3 == 0 ? formula(2) : any_size();
    const Sampled b = any_size();
    known.broadcasts.push_back(a);
    for (Sampled& size : known.broadcasts) size.dim = known.facts.simplify(size.dim);
    const bool equal = known.facts.equal(a.dim, b.dim);
    const bool at_most = known.facts.at_most(a.dim, b.dim);
    SCOPED_TRACE(a.dim.str() + " and " + b.dim.str() + " given" + describe(known.facts));
    for (size_t i = 0; i < points.size(); ++i) {
      ASSERT_EQ(passes_checks(known.facts, points[i]), known.possible[i]);
      if (!known.possible[i]) continue;
      for (const Sampled& size : known.broadcasts)
        ASSERT_EQ(at(size.dim, points[i]), size.values[i]) << size.dim.str();
      ASSERT_TRUE(!equal || a.values[i] == b.values[i]);
      ASSERT_TRUE(!at_most || a.values[i] <= b.values[i]);
    }
  }
}

TEST(Facts, EqualSizesSimplifyToOne) {
  const Symbol past = Symbol::size("past");
  const Symbol length = Symbol::size("length");
  const Symbol total = Symbol::size("total");
  Facts facts;
  facts.set_context("node A: ");
  facts.require_equal(total, past + length, Message("the mask has ") << total << " columns");
  facts.require_equal(total - past, length, "this follows, so it needs no check");
  EXPECT_EQ(facts.simplify(2 * total).str(), "2 * past + 2 * length");
  ASSERT_EQ(facts.requirements().size(), 1);
  EXPECT_EQ(facts.requirements()[0].message.str(), "node A: the mask has total columns");
  EXPECT_EQ(message_of<ModelError>([&] { facts.require_at_most(total + 1, past, "impossible"); }),
            "impossible");
}

}  // namespace
}  // namespace supple::test
