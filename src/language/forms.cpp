#include "language/forms.h"

#include <algorithm>

#include "base/text.h"
#include "graph/primitive.h"
#include "shape/index_bounds.h"

namespace supple::language {

bool writes_whole(const Statement& statement, const Definition& definition) {
  const Shape& shape = definition.kernel.type_of(statement.target).shape;
  std::vector<Symbol> unused = statement.indices;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim* subscript = as_dim(statement.subscripts[axis]);
    if (subscript == nullptr) return false;
    const auto index = std::ranges::find(unused, *subscript);
    if (index == unused.end() && *subscript != 0) return false;
    if (!definition.facts.equal(shape[axis], index == unused.end() ? 1 : index->extent())) return false;
    if (index != unused.end()) unused.erase(index);
  }
  return unused.empty();
}

bool writes_distinct(const Statement& statement) {
  // An index is told by a subscript in which it is the only one, or is the most significant digit, among
  // those that are not told yet.
  std::vector<Symbol> open = statement.indices;
  const auto tells = [&](const Dim& subscript, const Symbol& index) {
    Dim lower = 0;
    Dim own = 0;
    for (const Symbol& each : open) {
      const std::optional<Dim> stride = stride_of(subscript, each);
      const auto varies = [&](const Symbol& other) { return depends_on(*stride, other); };
      if (!stride || std::ranges::any_of(open, varies) ||
          (*stride != 0 && each != index &&
           std::ranges::any_of(open, [&](const Symbol& other) { return depends_on(each.extent(), other); })))
        return false;
      const Dim size = max(*stride, -*stride);
      if (each == index) own = size;
      if (each != index) lower = lower + size * (each.extent() - 1);
    }
    return is_at_most(lower + 1, own);
  };
  const auto is_told = [&](const Symbol& index) {
    return std::ranges::any_of(statement.subscripts, [&](const Expr& subscript) {
      return as_dim(subscript) != nullptr && tells(subscript->dim, index);
    });
  };
  while (!open.empty()) {
    const auto told = std::ranges::find_if(open, is_told);
    if (told == open.end()) return false;
    open.erase(told);
  }
  return true;
}

bool is_inside(const Expr& subscript, const Dim& size, const Facts& facts) {
  const Dim* at = as_dim(subscript);
  return at != nullptr && facts.at_most(0, *at) &&
         (is_at_most(*at + 1, size) || facts.at_most(*at + 1, size));
}

bool is_inside(const Expr& element, const Definition& definition) {
  return std::ranges::equal(
      element->operands, definition.kernel.type_of(element->name).shape,
      [&](const Expr& subscript, const Dim& size) { return is_inside(subscript, size, definition.facts); });
}

bool is_same(const Expr& a, const Expr& b) {
  const Expr pair = share_repeats(read("", DType::Bool, {a, b}));
  return pair->operands[0].get() == pair->operands[1].get();
}

std::string add_temporary(Kernel& kernel, const std::string& name, TensorType type) {
  std::string unused = name;
  for (size_t number = kernel.temporaries.size(); kernel.find(unused) != nullptr; ++number)
    unused = fmt::format("{}_{}", name, number);
  return kernel.temporaries.emplace_back(KernelTensor{unused, std::move(type)}).name;
}

Dim largest(const Dim& extent, std::span<const Symbol> loops, const Place& place) {
  const std::optional<Dim> most = bound_over(extent, End::Most, loops);
  if (!most) throw TextError(place, "no bound is known for the range of " + extent.str() + " values");
  // Within a loop that has no steps, an extent may be negative.
  return max(*most, 0);
}

Statement copy_of(const std::string& from, const std::string& to, const TensorType& type,
                  const Place& place) {
  Statement statement = statement_over(to, type.shape).first;
  statement.place = place;
  statement.value = read(from, type.dtype, statement.subscripts);
  return statement;
}

Statement redirect(const Statement& statement, const std::string& from, const std::string& to) {
  return transform(statement, [&](const Expr& part) {
    return part->kind == ExprKind::Read && part->name == from ? read(to, part->dtype, part->operands) : part;
  });
}

}  // namespace supple::language
