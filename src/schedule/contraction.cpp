#include "schedule/contraction.h"

#include "shape/bounds.h"

namespace supple::schedule {

bool Contraction::right_is_contiguous_along(const Symbol& index) const {
  return right->kind == ExprKind::Load && as_dim(right->operands[0]) != nullptr &&
         stride_along(right->operands[0], index) == Dim(1);
}

bool Contraction::right_is_packed(const loop::Function& function) const {
  if (right->kind != ExprKind::Load || as_dim(right->operands[0]) == nullptr) return false;
  const int64_t width = tile.columns();
  const Symbol panel = Symbol::index("panel", ceil_div(column.extent(), width));
  const Symbol inner = Symbol::index("column", width);
  const Dim offset = substitute(right->operands[0]->dim, {{column, panel * width + inner}});
  // Tiles read whole panels, so the last one must be padded.
  const Dim& count = function.buffer(right->name).count;
  return stride_of(offset, inner) == Dim(1) && stride_of(offset, depth) == Dim(width) &&
         is_within(offset, count);
}

std::optional<Contraction> as_contraction(const Nest& original, const Machine& machine) {
  if (original.reduction != ScalarOp::Add || original.reduced.empty() || original.indices.empty())
    return std::nullopt;
  const Nest nest = merge_reduced(original);
  if (nest.term->kind != ExprKind::Apply || nest.term->op != ScalarOp::Mul || is_half(nest.term->dtype))
    return std::nullopt;
  const Expr& left = nest.term->operands[0];
  const Expr& right = nest.term->operands[1];
  const Symbol& column = nest.indices.back();
  if (depends_on(left, column) || !depends_on(right, column)) return std::nullopt;

  Contraction contraction{.nest = nest,
                          .left = left,
                          .right = right,
                          .batch = {},
                          .rows = {},
                          .column = column,
                          .taps = {nest.reduced.begin(), nest.reduced.end() - 1},
                          .depth = nest.reduced.back(),
                          .tile = choose_tile(machine, nest.term->dtype, column.extent().constant())};
  for (const Symbol& index : std::span(nest.indices).first(nest.indices.size() - 1)) {
    (depends_on(right, index) ? contraction.batch : contraction.rows).push_back(index);
  }
  return contraction;
}

}  // namespace supple::schedule
