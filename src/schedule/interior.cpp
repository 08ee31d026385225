#include "schedule/interior.h"

#include <algorithm>

namespace supple::schedule {
namespace {

class InteriorFinder {
 public:
  explicit InteriorFinder(const Symbol& index) : end(index.extent()), index_(index) {}

  /// `dim` as it is in the interior, which shrinks to make that so.
  Dim plain(const Dim& dim) {
    return map_atoms(dim, [&](const AtomPointer& atom) {
      if (atom->kind == Atom::Kind::Symbol || !depends_on(Dim(atom), index_)) return Dim(atom);
      std::vector<Dim> sides;
      for (const Dim& argument : atom->arguments) sides.push_back(plain(argument));
      if (atom->kind != Atom::Kind::FloorDiv && depends_on(sides[1], index_)) std::swap(sides[0], sides[1]);
      const std::optional<Dim> stride = stride_of(sides[0], index_);
      if (stride != Dim(1) || depends_on(sides[1], index_) || atom->kind == Atom::Kind::Broadcast)
        return apply_atom(atom->kind, sides);
      const Dim shift = sides[0] - index_;
      if (atom->kind == Atom::Kind::Min) end = min(end, sides[1] - shift + 1);
      if (atom->kind == Atom::Kind::Max) start = max(start, sides[1] - shift);
      if (atom->kind != Atom::Kind::FloorDiv) return sides[0];
      // A quotient with no shift comes from a reshape, and is seldom 0.
      if (sides[1].is_constant() || shift.constant_term() == 0) return Dim(atom);
      start = max(start, -shift);
      end = min(end, sides[1] - shift);
      return Dim(0);
    });
  }

  Dim start = 0;
  Dim end;

 private:
  Symbol index_;
};

int64_t irregular_loads(const Nest& nest) {
  return std::ranges::count_if(
      nest.loads(), [&](const Expr& load) { return !is_regular(load->operands[0], nest.indices.back()); });
}

}  // namespace

std::optional<Interior> find_interior(const Nest& nest) {
  if (nest.indices.empty() || !nest.ordered.empty() || irregular_loads(nest) == 0) return std::nullopt;
  const Symbol& index = nest.indices.back();
  InteriorFinder finder(index);
  Nest inner = nest;
  inner.value = transform(nest.value, [&](const Expr& part) {
    if (part->kind != ExprKind::Load || as_dim(part->operands[0]) == nullptr) return part;
    return loop::load(part->name, part->dtype, finder.plain(part->operands[0]->dim));
  });
  if (irregular_loads(inner) > 0) return std::nullopt;
  const Dim start = min(finder.start, index.extent());
  return Interior{start, max(finder.end, start), inner};
}

}  // namespace supple::schedule
