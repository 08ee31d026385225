#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/hash_combine.h"

namespace supple {

using std::int64_t;

struct Atom;
using AtomPointer = std::shared_ptr<const Atom>;

/// A coefficient times a sorted, non-empty product of atoms.
struct Term {
  int64_t coefficient;
  std::vector<AtomPointer> factors;
};

/// A symbolic integer: a size, a loop index or an offset.
///
/// It is kept as a canonical polynomial over atoms (symbols, floor divisions, minima, maxima and broadcasts),
/// so
/// `==` is structural: true means equal for all values, and false means only "not known to be equal". A
/// remainder is spelled `a - b * (a / b)`, which makes a reshape and its inverse cancel by plain algebra.
/// Arithmetic whose constants overflow throws ModelError.
class Dim {
 public:
  Dim(int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)
  explicit Dim(const AtomPointer& atom);
  /// Sorts and merges `terms`.
  Dim(int64_t constant, std::vector<Term> terms);

  bool is_constant() const { return terms_ == nullptr; }
  /// The value, if it is a constant.
  std::optional<int64_t> constant() const;
  int64_t constant_term() const { return constant_; }
  std::span<const Term> terms() const;
  /// The atom, if this is nothing more than one.
  const Atom* as_atom() const;
  size_t hash() const;

  /// Text that `parse_dim` reads back: "2 * n + (m + 1) / 2".
  std::string str() const;

  friend bool operator==(const Dim& a, const Dim& b) { return std::is_eq(a.order(b)); }
  /// An arbitrary total order, for containers. It is not numeric order.
  std::strong_ordering order(const Dim& other) const;

 private:
  struct Terms;
  int64_t constant_ = 0;
  std::shared_ptr<const Terms> terms_;
};

struct DimOrder {
  bool operator()(const Dim& a, const Dim& b) const { return std::is_lt(a.order(b)); }
};
template <typename T>
using DimMap = std::map<Dim, T, DimOrder>;
using DimSet = std::set<Dim, DimOrder>;

/// Inclusive constant bounds. The extremes of int64 stand for "none".
struct Interval {
  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;
};

struct Atom {
  enum class Kind : std::uint8_t { Symbol, FloorDiv, Min, Max, Broadcast };

  Kind kind = Kind::Symbol;
  std::vector<Dim> arguments;
  /// The serial number of the newest symbol inside. Atoms sort by it first.
  std::uint64_t newest = 0;
  /// How many atoms it holds, itself included.
  std::uint64_t weight = 1;
  size_t hash = 0;
  Interval interval;

  // For symbols only.
  std::string name;
  std::optional<Dim> lower;
  std::optional<Dim> upper;
};

/// A named unknown. Two symbols are the same only if one is a copy of the other; names are for people.
class Symbol : public Dim {
 public:
  /// The size of an axis: 0 or more.
  static Symbol size(std::string name, std::optional<int64_t> at_most = {});
  /// A loop index in `[0, extent)`.
  static Symbol index(std::string name, const Dim& extent);
  /// Any integer within the inclusive bounds given.
  static Symbol bounded(std::string name, std::optional<Dim> lower, std::optional<Dim> upper);
  /// The symbol that `dim` is, if it is one.
  static std::optional<Symbol> from(const Dim& dim);

  const std::string& name() const { return as_atom()->name; }
  /// One more than the upper bound, which it must have.
  Dim extent() const;

 private:
  explicit Symbol(const Dim& dim) : Dim(dim) {}
};

using Shape = std::vector<Dim>;

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);

/// Rounds toward minus infinity. `b` must not be negative; where it is 0 the result is unspecified but
/// harmless, since a zero divisor only arises in an empty domain.
Dim floor_div(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);
Dim mod(const Dim& a, const Dim& b);
/// The polynomial `q` with `a == q * b`, if one is found.
std::optional<Dim> exact_div(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
Dim clamp(const Dim& value, const Dim& low, const Dim& high);
/// The size that results when axes of sizes `a` and `b` broadcast: `b` if `a` is 1, else `a`.
Dim broadcast(const Dim& a, const Dim& b);

// Truth values are 0 and 1.
Dim is_less(const Dim& a, const Dim& b);
Dim is_equal(const Dim& a, const Dim& b);
Dim choose(const Dim& condition, const Dim& if_true, const Dim& if_false);

Dim product(std::span<const Dim> dims);

/// Applies an atom's operation to other arguments.
Dim apply_atom(Atom::Kind kind, std::span<const Dim> arguments);
/// Replaces each outermost atom by what `replace` gives for it.
Dim map_atoms(const Dim& dim, const std::function<Dim(const AtomPointer&)>& replace);
/// Replaces symbols, or any other atoms, at every depth, and simplifies.
Dim substitute(const Dim& dim, const DimMap<Dim>& replacements);
/// The value of `dim`, given the value of each symbol.
int64_t evaluate(const Dim& dim, const std::function<int64_t(const Atom&)>& value_of);

void collect_symbols(const Dim& dim, DimSet& symbols);
bool depends_on(const Dim& dim, const Symbol& symbol);
/// The `s` with `dim == s * symbol + rest`, where neither `s` nor `rest` depends on `symbol`.
std::optional<Dim> stride_of(const Dim& dim, const Symbol& symbol);

/// "[batch, 3, 224]".
std::string to_string(const Shape& shape);
/// The sizes, if all are constants.
std::optional<std::vector<int64_t>> constant_shape(const Shape& shape);

/// The row-major position of `subscripts` in `shape`, and its inverse.
Dim flatten(std::span<const Dim> subscripts, std::span<const Dim> shape);
std::vector<Dim> unflatten(const Dim& position, std::span<const Dim> shape);

}  // namespace supple
