#include "schedule/gpu/accesses.h"

#include <algorithm>

namespace supple::schedule::gpu {
namespace {

bool is_wide(const Expr& expr, const Symbol& index, int width) {
  const Symbol lane = Symbol::index("lane", width);
  const Symbol group = Symbol::index("group", floor_div(index.extent(), width));
  return !contains(substitute(expr, {{index, group * width + lane}}), [&](const Expr& part) {
    if (part->kind == ExprKind::Guard) return depends_on(part->operands[0], lane);
    if (part->kind != ExprKind::Load) return !stride_of(part->dim, lane);
    const Expr& offset = part->operands[0];
    return depends_on(offset, lane) && (stride_along(offset, lane) != Dim(1) ||
                                        !loop::is_multiple(substitute(offset, {{lane, 0}}), width));
  });
}

Shape group_extents(const std::vector<Symbol>& indices, int width) {
  Shape extents = extents_of(indices);
  if (width > 1) extents.back() = floor_div(extents.back(), width);
  return extents;
}

}  // namespace

std::vector<Expr> accesses_of(const Nest& nest) {
  std::vector<Expr> exprs = {nest.value, loop::load(nest.buffer, nest.value->dtype, nest.offset)};
  if (nest.term) exprs.push_back(nest.term);
  return exprs;
}

int choose_width(const std::vector<Expr>& exprs, const Symbol& index, const Gpu& gpu) {
  int largest = 0;
  for (const Expr& expr : exprs) {
    visit(expr, [&](const Expr& part) {
      if (part->kind == ExprKind::Load && depends_on(part, index))
        largest = std::max(largest, size_of(part->dtype));
    });
  }
  if (!gpu.is_aligned || largest == 0 || largest > 4) return 1;
  for (int width = kWideBytes / std::max(largest, 2); width >= 4; width /= 2) {
    if (loop::is_multiple(index.extent(), width) &&
        std::ranges::all_of(exprs, [&](const Expr& expr) { return is_wide(expr, index, width); }))
      return width;
  }
  return 1;
}

bool walks_along(const Expr& expr, const Symbol& index) {
  return contains(expr, [&](const Expr& part) {
    return part->kind == ExprKind::Load && depends_on(part, index) &&
           (is_regular(part->operands[0], index) || stride_along(part->operands[0], index) == Dim(-1));
  });
}

Dim count_groups(const std::vector<Symbol>& indices, int width) {
  return product(group_extents(indices, width));
}

DimMap<Dim> point_of(const std::vector<Symbol>& indices, const Dim& group, int width, const Dim& lane) {
  std::vector<Dim> values = unflatten(group, group_extents(indices, width));
  if (width > 1) values.back() = values.back() * width + lane;
  return pair_up(indices, values);
}

Nest replace_loads(Nest nest, const std::function<Expr(const Expr&)>& rule) {
  for (Expr* expr : {&nest.term, &nest.offset, &nest.value}) {
    if (!*expr) continue;
    *expr = transform(*expr, [&](const Expr& part) {
      const Expr replaced = part->kind == ExprKind::Load ? rule(part) : Expr();
      return replaced ? replaced : part;
    });
  }
  return nest;
}

Expr first_total(const Nest& nest) {
  return literal(identity_of(nest.reduction.value(), nest.term->dtype), nest.term->dtype);
}

}  // namespace supple::schedule::gpu
