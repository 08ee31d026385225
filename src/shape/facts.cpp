#include "shape/facts.h"

#include <algorithm>

#include "base/error.h"
#include "shape/bounds.h"

namespace supple {
namespace {

/// Whether `clipped` is `min(size, limit)` with a limit above 1, as a slice of a position table is. Such a
/// pair broadcasts only by being equal: when one is 1, so is the other.
bool is_clipped_copy(const Dim& clipped, const Dim& size) {
  const Atom* atom = clipped.as_atom();
  if (atom == nullptr || atom->kind != Atom::Kind::Min) return false;
  const std::vector<Dim>& sides = atom->arguments;
  return (sides[0] == size && is_at_most(2, sides[1])) || (sides[1] == size && is_at_most(2, sides[0]));
}

}  // namespace

Message& Message::operator<<(const std::string& text) {
  texts_.back() += text;
  return *this;
}

Message& Message::operator<<(const Dim& size) {
  if (size.is_constant()) return *this << size.str();
  sizes_.push_back(size);
  texts_.emplace_back();
  return *this;
}

Message& Message::operator<<(const Shape& shape) {
  *this << "[";
  for (size_t axis = 0; axis < shape.size(); ++axis) *this << (axis == 0 ? "" : ", ") << shape[axis];
  return *this << "]";
}

Message& Message::operator<<(const Message& other) {
  for (size_t i = 0; i < other.sizes_.size(); ++i) *this << other.texts_[i] << other.sizes_[i];
  return *this << other.texts_.back();
}

std::string Message::str() const {
  std::string text;
  for (size_t i = 0; i < sizes_.size(); ++i) text += texts_[i] + sizes_[i].str();
  return text + texts_.back();
}

void Facts::require(const Requirement& requirement, const std::function<Dim(const Dim&)>& translate) {
  const auto& [kind, value, original] = requirement;
  Message message = original.texts()[0];
  for (size_t i = 0; i < original.sizes().size(); ++i)
    message << translate(original.sizes()[i]) << original.texts()[i + 1];
  kind == Requirement::Kind::Zero ? require_equal(translate(value), 0, message)
                                  : require_at_most(0, translate(value), message);
}

Facts Facts::inherited() const {
  Facts facts;
  facts.rewrites_ = rewrites_;
  facts.zeros_ = zeros_;
  facts.nonnegatives_ = nonnegatives_;
  facts.context_ = context_;
  facts.knows_any_ = knows_any_;
  return facts;
}

Dim Facts::simplify(const Dim& dim) const {
  if (dim.is_constant() || !knows_any_) return dim;
  if (const auto found = simplified_.find(dim); found != simplified_.end()) return found->second;
  Dim result = map_atoms(dim, [&](const AtomPointer& atom) {
    Dim original(atom);
    if (const auto found = rewrites_.find(original); found != rewrites_.end()) return simplify(found->second);
    const Shape arguments = simplify(atom->arguments);
    if (arguments != atom->arguments) return simplify(apply_atom(atom->kind, arguments));
    if (atom->kind == Atom::Kind::Min || atom->kind == Atom::Kind::Max) {
      const size_t lesser = atom->kind == Atom::Kind::Min ? 0 : 1;
      if (at_most(arguments[0], arguments[1])) return arguments[lesser];
      if (at_most(arguments[1], arguments[0])) return arguments[1 - lesser];
    }
    return original;
  });
  simplified_.emplace(dim, result);
  return result;
}

Shape Facts::simplify(const Shape& shape) const {
  Shape result;
  for (const Dim& dim : shape) result.push_back(simplify(dim));
  return result;
}

bool Facts::equal(const Dim& a, const Dim& b) const {
  if (a == b) return true;
  const Dim difference = simplify(a) - simplify(b);
  return difference == 0 || zeros_.contains(difference) || zeros_.contains(-difference);
}

bool Facts::at_most(const Dim& a, const Dim& b) const {
  const Dim left = simplify(a);
  const Dim right = simplify(b);
  if (is_at_most(left, right)) return true;
  try {
    return nonnegative(right - left);
  } catch (const ModelError&) {
    return false;  // One side is a sentinel near the ends of int64.
  }
}

bool Facts::nonnegative(const Dim& simplified) const {
  if (simplified.is_constant() || nonnegatives_.empty()) return false;
  DimSet all;
  collect_symbols(simplified, all);
  std::vector<Symbol> symbols;
  for (const Dim& dim : all) {
    if (const std::optional<Symbol> symbol = Symbol::from(dim)) symbols.push_back(*symbol);
  }
  // A proof is dear, and a fact about other sizes will not give one.
  return std::ranges::any_of(nonnegatives_, [&](const Dim& known) {
    return std::ranges::any_of(symbols, [&](const Symbol& symbol) { return depends_on(known, symbol); }) &&
           is_at_most(known, simplified);
  });
}

void Facts::record(Requirement::Kind kind, const Dim& value, const Message& message) {
  knows_any_ = true;
  requirements_.push_back({kind, value, Message(context_) << message});
  simplified_.clear();
}

void Facts::require_equal(const Dim& a, const Dim& b, const Message& message) {
  if (equal(a, b)) return;
  const Dim difference = simplify(a) - simplify(b);
  if (!may_equal(difference, 0)) throw ModelError(message.str());
  record(Requirement::Kind::Zero, difference, message);
  learn_zero(difference);
  simplified_.clear();
}

void Facts::learn_zero(const Dim& value) {
  zeros_.insert(value);
  // Solve for the newest atom. Rewrites then lead only to older atoms, so they end, and they never bring in a
  // size that the host program has yet to read.
  const Term& last = value.terms().back();
  if (last.factors.size() != 1) return;
  const Dim atom(last.factors.front());
  const std::optional<Dim> solution = exact_div(atom * last.coefficient - value, last.coefficient);
  if (!solution) return;
  if (last.factors.front()->kind == Atom::Kind::Min) {
    for (const Dim& side : last.factors.front()->arguments) {
      if (!is_at_most(*solution, side)) nonnegatives_.insert(side - *solution);
    }
  }
  rewrites_.emplace(atom, *solution);
}

void Facts::require_at_most(const Dim& a, const Dim& b, const Message& message) {
  if (at_most(a, b)) return;
  const Dim slack = simplify(b) - simplify(a);
  if (is_at_most(slack, -1)) throw ModelError(message.str());
  record(Requirement::Kind::NonNegative, slack, message);
  nonnegatives_.insert(slack);
}

Dim Facts::require_broadcast(const Dim& a, const Dim& b, const Message& message) {
  Dim left = simplify(a);
  Dim right = simplify(b);
  if (right == 1 || equal(left, right)) return left;
  if (left == 1) return right;
  const auto may_be_one = [&](const Dim& size) { return may_equal(size, 1) && !at_most(2, size); };
  if ((!may_be_one(left) && !may_be_one(right)) || is_clipped_copy(left, right) ||
      is_clipped_copy(right, left)) {
    require_equal(left, right, message);
    return simplify(left);
  }
  // One of the three factors must be zero. Each is reduced to 0 or 1, so the product cannot overflow.
  const Dim mismatch = (1 - is_equal(left, right)) * (1 - is_equal(left, 1)) * (1 - is_equal(right, 1));
  if (mismatch.is_constant() && mismatch != 0) throw ModelError(message.str());
  if (mismatch != 0 && zeros_.insert(mismatch).second) record(Requirement::Kind::Zero, mismatch, message);
  return broadcast(left, right);
}

}  // namespace supple
