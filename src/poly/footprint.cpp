#include "poly/footprint.h"

#include <algorithm>

#include "shape/index_bounds.h"

namespace supple::poly {
namespace {

constexpr int64_t kWidestWindow = 16;

/// Whether the statements use the index only in sums, so that any run of its values is like any other.
bool is_linear_in(Statements statements, const Symbol& index) {
  return std::ranges::none_of(statements, [&](const Statement& statement) {
    const auto bends = [&](const Expr& part) {
      return std::ranges::any_of(part->dim.terms(), [&](const Term& term) {
        return std::ranges::any_of(term.factors, [&](const AtomPointer& atom) {
          return atom->kind == Atom::Kind::FloorDiv && depends_on(Dim(atom), index);
        });
      });
    };
    return contains(statement.value, bends) || contains(statement.written(), bends);
  });
}

struct Use {
  const Statement* statement;
  std::vector<Dim> subscripts;
};

/// Sets the window's stride and ends, from the subscripts along one axis.
bool measure(const std::vector<Use>& uses, size_t axis, const Symbol& row, Window& window) {
  window.stride = stride_of(uses[0].subscripts[axis], row).value_or(0).constant().value_or(0);
  for (const Use& use : uses) {
    const Dim rest = use.subscripts[axis] - row * window.stride;
    const std::optional<Dim> first = bound_over(rest, End::Least, use.statement->reduced);
    const std::optional<Dim> last = bound_over(rest, End::Most, use.statement->reduced);
    if (!first || !last) return false;
    const auto moves = [&](const Symbol& index) {
      return depends_on(*first, index) || depends_on(*last, index);
    };
    if (std::ranges::any_of(use.statement->indices, moves)) return false;
    window.first = &use == uses.data() ? *first : min(window.first, *first);
    window.last = &use == uses.data() ? *last : max(window.last, *last);
  }
  const std::optional<int64_t> reach = (window.last - window.first).constant();
  return window.stride > 0 && reach && *reach + 1 >= window.stride && *reach < kWidestWindow;
}

}  // namespace

std::optional<Window> find_window(Statements writers, Statements readers) {
  const Statement& writer = writers.back();
  const std::optional<std::vector<Dim>> written = to_dims(writer.subscripts);
  std::vector<Use> uses;
  for (const Statement& reader : readers) {
    for (const Expr& element : reads_of(reader)) {
      if (element->name != writer.target) continue;
      const std::optional<std::vector<Dim>> subscripts = to_dims(element->operands);
      if (!subscripts) return std::nullopt;
      uses.push_back({&reader, *subscripts});
    }
  }
  if (!written || uses.empty()) return std::nullopt;
  Window window{};
  // The last axis is left whole, for the vectors.
  for (size_t axis = 0; axis + 1 < written->size(); ++axis) {
    if ((*written)[axis] == 0) continue;
    const auto own = std::ranges::find(writer.indices, (*written)[axis]);
    const std::vector<Symbol>& indices = readers[0].indices;
    const auto row = std::ranges::find_if(
        indices, [&](const Symbol& i) { return depends_on(uses[0].subscripts[axis], i); });
    if (own == writer.indices.end() || row == indices.end() || std::ranges::count(window.reader, *row) > 0 ||
        std::ranges::count(window.writer, *own) > 0 || !measure(uses, axis, *row, window))
      return std::nullopt;
    window.axis = axis;
    window.writer.push_back(*own);
    window.reader.push_back(*row);
    if (window.last != window.first)
      return is_linear_in(writers, *own) && is_linear_in(readers, *row) ? std::optional(window)
                                                                        : std::nullopt;
    if (window.first != 0 || own->extent() != row->extent()) return std::nullopt;
  }
  return std::nullopt;
}

}  // namespace supple::poly
