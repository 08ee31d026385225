#include "schedule/contraction.h"

#include <algorithm>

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

/// The largest parts of `expr`, other than literals, that are `wanted`.
void collect_largest(const Expr& expr, const std::function<bool(const Expr&)>& wanted,
                     std::map<const ExprNode*, Expr>& seen, std::vector<Expr>& parts) {
  if (as_literal(expr) || !seen.emplace(expr.get(), expr).second) return;
  if (expr->kind != ExprKind::Apply || wanted(expr)) return parts.push_back(expr);
  for (const Expr& operand : expr->operands) collect_largest(operand, wanted, seen, parts);
}

/// The term as arithmetic on one operand that does not vary along the columns, and one that does not vary
/// along some other index that the first does.
std::optional<std::pair<Expr, Expr>> find_operands(const Nest& nest, bool needs_rows) {
  const Symbol& column = nest.indices.back();
  std::vector<Symbol> rows = nest.indices;
  visit(nest.term, [&](const Expr& part) {
    if (part->kind == ExprKind::Load && depends_on(part, column))
      std::erase_if(rows, [&](const Symbol& index) { return depends_on(part, index); });
  });
  const auto is_in_rows = [&](const Expr& part) {
    return std::ranges::any_of(rows, [&](const Symbol& index) { return depends_on(part, index); });
  };
  const auto is_operand = [&](const Expr& part) {
    return part.get() != nest.term.get() && (!depends_on(part, column) || !is_in_rows(part));
  };
  std::map<const ExprNode*, Expr> seen;
  std::vector<Expr> parts;
  collect_largest(nest.term, is_operand, seen, parts);
  if (parts.size() != 2) return std::nullopt;
  if (depends_on(parts[0], column)) std::swap(parts[0], parts[1]);
  const auto is_reduced = [&](const Expr& part) {
    return part->dtype == nest.term->dtype &&
           std::ranges::any_of(nest.reduced, [&](const Symbol& index) { return depends_on(part, index); });
  };
  if (depends_on(parts[0], column) || !depends_on(parts[1], column) || is_in_rows(parts[1]) ||
      (needs_rows && !is_in_rows(parts[0])) || !std::ranges::all_of(parts, is_reduced))
    return std::nullopt;
  return std::pair(parts[0], parts[1]);
}

/// Whether a step of the reduction moves some load by no more than a few columns.
bool has_sliding_load(const Nest& nest) {
  constexpr int64_t kLongestSlide = 8;
  const Symbol& column = nest.indices.back();
  return contains(nest.term, [&](const Expr& part) {
    if (part->kind != ExprKind::Load) return false;
    const auto step = [&](const Symbol& index) {
      return std::abs(stride_along(part->operands[0], index).value_or(0).constant().value_or(0));
    };
    return step(column) > 0 && step(column) <= kLongestSlide &&
           std::ranges::any_of(nest.reduced, [&](const Symbol& index) {
             return step(index) > 0 && step(index) <= kLongestSlide &&
                    !is_at_most(column.extent() * step(column), step(index)) &&
                    !is_at_most(index.extent() * step(index), step(column));
           });
  });
}

}  // namespace

Expr Contraction::term(const Expr& other_left, const Expr& other_right) const {
  std::map<const ExprNode*, Expr> rebuilt = {{left.get(), other_left}, {right.get(), other_right}};
  const std::function<Expr(const Expr&)> rebuild = [&](const Expr& expr) {
    if (const auto found = rebuilt.find(expr.get()); found != rebuilt.end()) return found->second;
    std::vector<Expr> operands;
    for (const Expr& operand : expr->operands) operands.push_back(rebuild(operand));
    return rebuilt[expr.get()] = with_operands(expr, operands);
  };
  return rebuild(nest.term);
}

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

void step_odometer(std::vector<Dim>& at, const Shape& extents, bool advances, bool wraps_around,
                   loop::Builder& builder) {
  Expr carry = Dim(advances ? 1 : 0);
  for (size_t axis = extents.size(); axis-- > 0;) {
    const Expr next = Expr(at[axis]) + carry;
    const Expr wraps = advances && (axis > 0 || wraps_around) ? equal(next, extents[axis]) : truth(false);
    at[axis] = builder.let_index("at", select(wraps, Dim(0), next), extents[axis]);
    carry = cast(wraps, DType::I64);
  }
}

std::optional<Contraction> as_contraction(const Nest& original, const Machine& machine) {
  if (original.reduced.empty() || original.indices.empty()) return std::nullopt;
  Nest nest = merge_reduced(original);
  if (is_half(nest.term->dtype) || nest.term->dtype == DType::Bool) return std::nullopt;
  const Symbol column = nest.indices.back();
  const bool is_plain = nest.reduction == ScalarOp::Add && multiplies(nest.term) &&
                        !depends_on(nest.term->operands[0], column) &&
                        depends_on(nest.term->operands[1], column);
  const int64_t period = is_plain ? split_blocks(nest) : 1;
  const bool slides = has_sliding_load(nest);
  if (!is_plain) nest.term = share_repeats(nest.term);
  const auto operands =
      is_plain ? std::pair(nest.term->operands[0], nest.term->operands[1]) : find_operands(nest, !slides);
  if (!operands) return std::nullopt;
  const auto& [left, right] = *operands;
  // A window is short, so the channels before it make a better depth.
  std::vector<Symbol> reduced = nest.reduced;
  if (slides) std::ranges::rotate(reduced, reduced.begin() + 1);

  Contraction contraction{.nest = nest,
                          .left = left,
                          .right = right,
                          .batch = {},
                          .rows = {},
                          .column = column,
                          .taps = {reduced.begin(), reduced.end() - 1},
                          .depth = reduced.back(),
                          .tile = choose_tile(machine, nest.term->dtype, column.extent().constant()),
                          .period = period,
                          .slides = slides};
  // Without an instruction for them, bytes are widened in registers that the sums would take.
  if (is_byte_dot(nest.term->op) && !machine.dots_bytes)
    contraction.tile.rows = std::min(contraction.tile.rows, 4);
  for (const Symbol& index : std::span(nest.indices).first(nest.indices.size() - 1)) {
    (depends_on(right, index) ? contraction.batch : contraction.rows).push_back(index);
  }
  return contraction;
}

}  // namespace supple::schedule
