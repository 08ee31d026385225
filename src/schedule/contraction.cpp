#include "schedule/contraction.h"

#include "shape/bounds.h"

namespace supple::schedule {

namespace {

void collect_divisors(const Dim& dim, const Symbol& index, std::set<int64_t>& divisors) {
  for (const Term& term : dim.terms()) {
    for (const AtomPointer& atom : term.factors) {
      if (atom->kind == Atom::Kind::FloorDiv && atom->arguments[0] == index &&
          atom->arguments[1].is_constant())
        divisors.insert(atom->arguments[1].constant_term());
    }
  }
}

/// A quantised weight divides the depth: by the codes in a byte, and by the length of a block with one scale.
/// Each block becomes a tap, so that its scale is read once. Returns the codes in a byte.
int64_t split_blocks(Nest& nest) {
  constexpr int64_t kMostCodes = 4;
  constexpr int64_t kUsualBlock = 32;
  const Symbol depth = nest.reduced.back();
  std::set<int64_t> divisors;
  visit(nest.term->operands[1], [&](const Expr& part) { collect_divisors(part->dim, depth, divisors); });
  if (divisors.empty() || nest.term->operands[1]->kind == ExprKind::Load) return 1;
  const int64_t block = *divisors.rbegin() > kMostCodes ? *divisors.rbegin() : kUsualBlock;
  if (depth.extent().is_constant() && mod(depth.extent(), block) == 0 && depth.extent() != block) {
    const Symbol tap = Symbol::index("block", floor_div(depth.extent(), block));
    const Symbol step = Symbol::index("step", block);
    nest = substitute(nest, {{depth, tap * block + step}});
    nest.reduced.back() = tap;
    nest.reduced.push_back(step);
  }
  return *divisors.begin() <= kMostCodes ? *divisors.begin() : 1;
}

bool multiplies(const Expr& term) {
  return term->kind == ExprKind::Apply && (term->op == ScalarOp::Mul || is_byte_dot(term->op));
}

}  // namespace

bool Contraction::right_is_contiguous_along(const Symbol& index) const {
  return right->kind == ExprKind::Load && as_dim(right->operands[0]) != nullptr &&
         stride_along(right->operands[0], index) == Dim(1);
}

bool Contraction::right_is_packed(const loop::Function& function) const {
  const int64_t width = tile.columns();
  const Symbol panel = Symbol::index("panel", ceil_div(column.extent(), width));
  const Symbol inner = Symbol::index("column", width);
  const Symbol group = Symbol::index("group", ceil_div(depth.extent(), period));
  const Expr in_panel = substitute(right, {{column, panel * width + inner}});
  bool packed = true;
  DimSet offsets;
  visit(in_panel, [&](const Expr& part) {
    if (part->kind != ExprKind::Load) return;
    // Tiles read whole panels, so the last one must be padded.
    const Dim* offset = as_dim(part->operands[0]);
    packed &= offset != nullptr && stride_of(*offset, inner) == Dim(1) &&
              is_within(*offset, function.buffer(part->name).count);
    if (offset != nullptr) offsets.insert(*offset);
  });
  const auto is_irregular = [&](const Expr& part) {
    return part->kind == ExprKind::Guard || part->kind == ExprKind::Check ||
           (depends_on(part->dim, inner) && !offsets.contains(part->dim));
  };
  if (!packed || offsets.empty() || contains(in_panel, is_irregular)) return false;
  return stride_of(substitute(main_load(function)->operands[0]->dim, {{depth, group * period}}), group) ==
         Dim(width);
}

Expr Contraction::main_load(const loop::Function& function) const {
  const auto bytes = [&](const Expr& load) {
    return likely_value(function.buffer(load->name).count) * size_of(load->dtype);
  };
  Expr largest;
  visit(right, [&](const Expr& part) {
    if (part->kind == ExprKind::Load && (!largest || bytes(part) > bytes(largest))) largest = part;
  });
  return largest;
}

std::optional<Contraction> as_contraction(const Nest& original, const Machine& machine) {
  if (original.reduction != ScalarOp::Add || original.reduced.empty() || original.indices.empty())
    return std::nullopt;
  Nest nest = merge_reduced(original);
  if (!multiplies(nest.term) || is_half(nest.term->dtype)) return std::nullopt;
  const int64_t period = split_blocks(nest);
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
                          .tile = choose_tile(machine, nest.term->dtype, column.extent().constant()),
                          .period = period};
  // Without an instruction for them, bytes are widened in registers that the sums would take.
  if (nest.term->op != ScalarOp::Mul && !machine.dots_bytes)
    contraction.tile.rows = std::min(contraction.tile.rows, 4);
  for (const Symbol& index : std::span(nest.indices).first(nest.indices.size() - 1)) {
    (depends_on(right, index) ? contraction.batch : contraction.rows).push_back(index);
  }
  return contraction;
}

}  // namespace supple::schedule
