// The polynomial: its canonical form, sums and products, and walks over it.
#include "shape/dim.h"

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "shape/bounds.h"

namespace supple {

struct Dim::Terms {
  std::vector<Term> list;
  size_t hash = 0;
};

namespace {

[[noreturn]] void overflow() { throw ModelError("a size does not fit in 64 bits"); }

/// Sizes share their parts, so a short chain of operations can make one that no walk would get through.
void check_weight(std::uint64_t weight) {
  if (weight <= limits::kSizeExpression) return;
  throw ModelError(
      fmt::format("the formula for a size has more than {} symbols and operations", limits::kSizeExpression));
}

int64_t add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) overflow();
  return sum;
}

int64_t multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) overflow();
  return product;
}

std::strong_ordering order_atoms(const AtomPointer& a, const AtomPointer& b) {
  if (a == b) return std::strong_ordering::equal;
  if (a->newest != b->newest) return a->newest <=> b->newest;
  if (a->weight != b->weight) return a->weight <=> b->weight;
  if (a->kind != b->kind) return a->kind <=> b->kind;
  return std::lexicographical_compare_three_way(a->arguments.begin(), a->arguments.end(),
                                                b->arguments.begin(), b->arguments.end(),
                                                [](const Dim& x, const Dim& y) { return x.order(y); });
}

/// Compares the newest factors first, so that a polynomial's last term holds its newest atom.
std::strong_ordering order_factors(const Term& a, const Term& b) {
  return std::lexicographical_compare_three_way(a.factors.rbegin(), a.factors.rend(), b.factors.rbegin(),
                                                b.factors.rend(), order_atoms);
}

bool holds(const AtomPointer& atom, const Symbol& symbol) {
  const Atom* wanted = symbol.as_atom();
  if (atom->newest <= wanted->newest) return atom->newest == wanted->newest;
  return std::ranges::any_of(atom->arguments,
                             [&](const Dim& argument) { return depends_on(argument, symbol); });
}

std::string atom_text(const Atom& atom, bool in_product) {
  const auto arguments = [&] { return join(atom.arguments, [](const Dim& dim) { return dim.str(); }); };
  const auto operand = [](const Dim& dim) {
    const bool simple =
        dim.is_constant() || (dim.as_atom() != nullptr && dim.as_atom()->kind != Atom::Kind::FloorDiv);
    return simple ? dim.str() : "(" + dim.str() + ")";
  };
  switch (atom.kind) {
    case Atom::Kind::Symbol: return is_identifier(atom.name) ? atom.name : quote(atom.name);
    case Atom::Kind::Min: return "min(" + arguments() + ")";
    case Atom::Kind::Max: return "max(" + arguments() + ")";
    case Atom::Kind::Broadcast: return "broadcast(" + arguments() + ")";
    case Atom::Kind::FloorDiv: break;
  }
  const std::string text = operand(atom.arguments[0]) + " / " + operand(atom.arguments[1]);
  return in_product ? "(" + text + ")" : text;
}

/// `min(x, y) + max(x - y, 0)` is `x`: the two parts of an axis that is cut at `y`. Without this, the formula
/// for a size would double each time that an axis is rolled.
std::optional<Dim> rejoin(const Dim& head, const Dim& tail) {
  const Atom* least = head.as_atom();
  if (least == nullptr || least->kind != Atom::Kind::Min) return std::nullopt;
  const Atom* most = tail.as_atom();
  if (most == nullptr || most->kind != Atom::Kind::Max || most->arguments[1] != 0) return std::nullopt;
  for (const size_t side : {0, 1}) {
    const Dim& whole = least->arguments[side];
    const Dim& cut = least->arguments[1 - side];
    if (!whole.is_constant() && most->arguments[0] == whole - cut) return whole;
  }
  return std::nullopt;
}

}  // namespace

Dim::Dim(const AtomPointer& atom) : Dim(0, {Term{1, {atom}}}) {}

Dim::Dim(int64_t constant, std::vector<Term> terms) : constant_(constant) {
  for (Term& term : terms) {
    std::ranges::sort(term.factors,
                      [](const auto& a, const auto& b) { return std::is_lt(order_atoms(a, b)); });
  }
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return std::is_lt(order_factors(a, b)); });
  Terms merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant_ = add(constant_, term.coefficient);
    } else if (!merged.list.empty() && std::is_eq(order_factors(merged.list.back(), term))) {
      merged.list.back().coefficient = add(merged.list.back().coefficient, term.coefficient);
    } else {
      merged.list.push_back(std::move(term));
    }
  }
  std::erase_if(merged.list, [](const Term& term) { return term.coefficient == 0; });
  if (merged.list.empty()) return;
  std::uint64_t weight = 0;
  for (const Term& term : merged.list) {
    merged.hash = hash_combine(merged.hash, term.coefficient);
    for (const AtomPointer& factor : term.factors) {
      merged.hash = hash_combine(merged.hash, factor->hash);
      weight += factor->weight;
    }
  }
  check_weight(weight);
  terms_ = std::make_shared<const Terms>(std::move(merged));
}

std::optional<int64_t> Dim::constant() const {
  return is_constant() ? std::optional(constant_) : std::nullopt;
}

std::span<const Term> Dim::terms() const { return terms_ ? terms_->list : std::span<const Term>(); }

const Atom* Dim::as_atom() const {
  if (constant_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front().get() : nullptr;
}

size_t Dim::hash() const { return hash_combine(terms_ ? terms_->hash : 0, constant_); }

std::strong_ordering Dim::order(const Dim& other) const {
  if (terms_ != other.terms_) {
    const auto by_terms = std::lexicographical_compare_three_way(
        terms().rbegin(), terms().rend(), other.terms().rbegin(), other.terms().rend(),
        [](const Term& a, const Term& b) {
          const auto by_factors = order_factors(a, b);
          return std::is_eq(by_factors) ? a.coefficient <=> b.coefficient : by_factors;
        });
    if (std::is_neq(by_terms)) return by_terms;
  }
  return constant_ <=> other.constant_;
}

std::string Dim::str() const {
  std::string text;
  const auto append = [&](int64_t coefficient, const std::vector<AtomPointer>& factors) {
    std::string number = std::to_string(coefficient);
    if (coefficient < 0) number.erase(0, 1);
    const bool leading_minus = text.empty() && coefficient < 0;
    if (leading_minus) text += "-";
    if (!leading_minus && !text.empty()) text += coefficient < 0 ? " - " : " + ";
    if (factors.empty() || number != "1") text += factors.empty() ? number : number + " * ";
    const bool in_product = leading_minus || number != "1" || factors.size() > 1;
    text += join(factors, [&](const AtomPointer& atom) { return atom_text(*atom, in_product); }, " * ");
  };
  for (const Term& term : terms()) append(term.coefficient, term.factors);
  if (constant_ != 0 || text.empty()) append(constant_, {});
  return text;
}

Symbol Symbol::size(std::string name, std::optional<int64_t> at_most) {
  return bounded(std::move(name), Dim(0), at_most ? std::optional<Dim>(*at_most) : std::nullopt);
}

Symbol Symbol::index(std::string name, const Dim& extent) {
  return bounded(std::move(name), Dim(0), extent - 1);
}

Symbol Symbol::bounded(std::string name, std::optional<Dim> lower, std::optional<Dim> upper) {
  static std::atomic<std::uint64_t> serial = 0;
  Atom atom;
  atom.newest = ++serial;
  atom.hash = hash_combine(0, atom.newest);
  if (lower) atom.interval.low = interval_of(*lower).low;
  if (upper) atom.interval.high = std::max(interval_of(*upper).high, atom.interval.low);
  atom.name = std::move(name);
  atom.lower = std::move(lower);
  atom.upper = std::move(upper);
  return Symbol(Dim(std::make_shared<const Atom>(std::move(atom))));
}

std::optional<Symbol> Symbol::from(const Dim& dim) {
  const Atom* atom = dim.as_atom();
  if (atom == nullptr || atom->kind != Atom::Kind::Symbol) return std::nullopt;
  return Symbol(dim);
}

Dim Symbol::extent() const {
  const std::optional<Dim>& upper = as_atom()->upper;
  if (!upper) SUPPLE_BUG("the symbol " + name() + " has no extent");
  return *upper + 1;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return add(a.constant_term(), b.constant_term());
  if (a == 0) return b;
  if (b == 0) return a;
  if (const std::optional<Dim> whole = rejoin(a, b)) return *whole;
  if (const std::optional<Dim> whole = rejoin(b, a)) return *whole;
  std::vector<Term> terms(a.terms().begin(), a.terms().end());
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return {add(a.constant_term(), b.constant_term()), std::move(terms)};
}

Dim operator-(const Dim& a) { return a * -1; }
Dim operator-(const Dim& a, const Dim& b) { return a + -b; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return multiply(a.constant_term(), b.constant_term());
  if (a == 1) return b;
  if (b == 1) return a;
  check_weight(a.terms().size() * b.terms().size());
  std::vector<Term> terms;
  for (const Term& x : a.terms()) {
    if (b.constant_term() != 0) terms.push_back({multiply(x.coefficient, b.constant_term()), x.factors});
    for (const Term& y : b.terms()) {
      Term& term = terms.emplace_back(Term{multiply(x.coefficient, y.coefficient), x.factors});
      term.factors.insert(term.factors.end(), y.factors.begin(), y.factors.end());
    }
  }
  if (a.constant_term() != 0) {
    for (const Term& y : b.terms()) terms.push_back({multiply(y.coefficient, a.constant_term()), y.factors});
  }
  return {multiply(a.constant_term(), b.constant_term()), std::move(terms)};
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim& dim : dims) result = result * dim;
  return result;
}

Dim map_atoms(const Dim& dim, const std::function<Dim(const AtomPointer&)>& replace) {
  if (dim.is_constant()) return dim;
  std::vector<Term> terms;
  for (const Term& term : dim.terms()) {
    Dim value = term.coefficient;
    for (const AtomPointer& factor : term.factors) value = value * replace(factor);
    terms.insert(terms.end(), value.terms().begin(), value.terms().end());
    terms.push_back({value.constant_term(), {}});
  }
  return {dim.constant_term(), std::move(terms)};
}

Dim substitute(const Dim& dim, const DimMap<Dim>& replacements) {
  if (replacements.empty()) return dim;
  return map_atoms(dim, [&](const AtomPointer& atom) {
    Dim original(atom);
    if (const auto found = replacements.find(original); found != replacements.end()) return found->second;
    std::vector<Dim> arguments;
    for (const Dim& argument : atom->arguments) arguments.push_back(substitute(argument, replacements));
    return arguments == atom->arguments ? original : apply_atom(atom->kind, arguments);
  });
}

int64_t evaluate(const Dim& dim, const std::function<int64_t(const Atom&)>& value_of) {
  int64_t sum = dim.constant_term();
  for (const Term& term : dim.terms()) {
    int64_t value = term.coefficient;
    for (const AtomPointer& atom : term.factors) {
      std::vector<Dim> arguments;
      for (const Dim& argument : atom->arguments) arguments.emplace_back(evaluate(argument, value_of));
      value = multiply(
          value, arguments.empty() ? value_of(*atom) : apply_atom(atom->kind, arguments).constant_term());
    }
    sum = add(sum, value);
  }
  return sum;
}

void collect_symbols(const Dim& dim, DimSet& symbols) {
  for (const Term& term : dim.terms()) {
    for (const AtomPointer& atom : term.factors) {
      if (atom->kind == Atom::Kind::Symbol) symbols.emplace(atom);
      for (const Dim& argument : atom->arguments) collect_symbols(argument, symbols);
    }
  }
}

bool depends_on(const Dim& dim, const Symbol& symbol) {
  return std::ranges::any_of(dim.terms(), [&](const Term& term) {
    return std::ranges::any_of(term.factors, [&](const AtomPointer& atom) { return holds(atom, symbol); });
  });
}

std::optional<Dim> stride_of(const Dim& dim, const Symbol& symbol) {
  std::vector<Term> stride;
  for (Term term : dim.terms()) {
    const size_t removed =
        std::erase_if(term.factors, [&](const AtomPointer& atom) { return atom.get() == symbol.as_atom(); });
    const bool hidden =
        std::ranges::any_of(term.factors, [&](const auto& atom) { return holds(atom, symbol); });
    if (removed > 1 || hidden) return std::nullopt;
    if (removed == 1) stride.push_back(std::move(term));
  }
  return Dim(0, std::move(stride));
}

std::string to_string(const Shape& shape) {
  return "[" + join(shape, [](const Dim& dim) { return dim.str(); }) + "]";
}

std::optional<std::vector<int64_t>> constant_shape(const Shape& shape) {
  std::vector<int64_t> sizes;
  for (const Dim& dim : shape) {
    if (!dim.is_constant()) return std::nullopt;
    sizes.push_back(dim.constant_term());
  }
  return sizes;
}

Dim flatten(std::span<const Dim> subscripts, std::span<const Dim> shape) {
  Dim position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) position = position * shape[axis] + subscripts[axis];
  return position;
}

std::vector<Dim> unflatten(const Dim& position, std::span<const Dim> shape) {
  std::vector<Dim> subscripts(shape.size());
  const size_t first = std::ranges::find_if(shape, [](const Dim& size) { return size != 1; }) - shape.begin();
  Dim rest = position;
  for (size_t axis = shape.size(); axis-- > first;) {
    const Dim outer = axis == first ? Dim(0) : floor_div(rest, shape[axis]);
    subscripts[axis] = rest - outer * shape[axis];
    rest = outer;
  }
  return subscripts;
}

}  // namespace supple
