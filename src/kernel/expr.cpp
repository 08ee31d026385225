#include "kernel/expr.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "shape/bounds.h"

namespace supple {
namespace {

int widest(const std::vector<Expr>& operands) {
  int lanes = 1;
  for (const Expr& operand : operands) lanes = std::max(lanes, operand->lanes);
  return lanes;
}

/// Decides a comparison of two Dims from their bounds, if they suffice.
std::optional<bool> decide(ScalarOp op, const Dim& a, const Dim& b) {
  if (op == ScalarOp::Equal) return a == b ? std::optional(true) : std::nullopt;
  if (op == ScalarOp::LessEqual && is_at_most(a, b)) return true;
  if (op == ScalarOp::Less && is_at_most(b, a)) return false;
  if (a.is_constant() && a.constant_term() == INT64_MAX) return std::nullopt;
  if (b.is_constant() && b.constant_term() == INT64_MAX) return std::nullopt;
  if (op == ScalarOp::Less && is_at_most(a + 1, b)) return true;
  if (op == ScalarOp::LessEqual && is_at_most(b + 1, a)) return false;
  return std::nullopt;
}

/// A simpler equivalent of `op` on `operands`, or null.
Expr fold(ScalarOp op, const std::vector<Expr>& operands, DType result) {
  const Expr& first = operands.front();
  const Expr& last = operands.back();
  if (std::ranges::all_of(operands, [](const Expr& operand) { return as_literal(operand).has_value(); })) {
    std::vector<Scalar> values;
    for (const Expr& operand : operands) values.push_back(as_literal(operand).value_or(Scalar{}));
    return literal(evaluate(op, values, last->dtype, result), result);
  }
  if ((op == ScalarOp::Cast || op == ScalarOp::Bitcast) && first->dtype == result) return first;
  if (op == ScalarOp::Select && as_literal(first)) return operands[is_true(first) ? 1 : 2];
  if (op == ScalarOp::And && result == DType::Bool) {
    if (is_true(first) || is_false(last)) return last;
    if (is_true(last) || is_false(first)) return first;
  }
  const bool compares = info(op).result == ScalarOpInfo::Result::Bool;
  if (compares && as_dim(first) != nullptr && as_dim(last) != nullptr) {
    if (const auto known = decide(op, first->dim, last->dim)) return truth(*known);
  }
  return {};
}

}  // namespace

Expr::Expr(ExprNode node) : node_(std::make_shared<const ExprNode>(std::move(node))) {}
Expr::Expr(const Dim& dim) : Expr(ExprNode{.kind = ExprKind::Index, .dim = dim}) {}

Expr literal(Scalar value, DType dtype) {
  if (dtype == DType::I64) return Dim(value.integer);
  return Expr(ExprNode{.kind = ExprKind::Constant, .dtype = dtype, .value = narrow(value, dtype)});
}

Expr literal(double value, DType dtype) {
  return literal(convert(Scalar::of_real(value), DType::F64, dtype), dtype);
}
Expr truth(bool value) { return literal(value ? 1.0 : 0.0, DType::Bool); }

std::optional<Scalar> as_literal(const Expr& expr) {
  if (expr->kind == ExprKind::Splat) return as_literal(expr->operands[0]);
  if (expr->kind == ExprKind::Constant) return expr->value;
  if (expr->kind == ExprKind::Index && expr->dim.is_constant())
    return Scalar::of_integer(expr->dim.constant_term());
  return std::nullopt;
}

bool is_true(const Expr& expr) {
  const std::optional<Scalar> value = as_literal(expr);
  return value && value->integer != 0;
}

bool is_false(const Expr& expr) {
  const std::optional<Scalar> value = as_literal(expr);
  return value && value->integer == 0;
}

const Dim* as_dim(const Expr& expr) { return expr->kind == ExprKind::Index ? &expr->dim : nullptr; }

Expr operation(ScalarOp op, std::vector<Expr> operands, DType stated) {
  std::vector<DType> dtypes;
  for (const Expr& operand : operands) dtypes.push_back(operand->dtype);
  const DType dtype = result_dtype(op, dtypes, stated);
  const int lanes = widest(operands);
  if (const Expr folded = fold(op, operands, dtype)) return splat(folded, lanes);
  for (Expr& operand : operands) operand = splat(operand, lanes);
  return Expr(
      {.kind = ExprKind::Apply, .dtype = dtype, .lanes = lanes, .operands = std::move(operands), .op = op});
}

Expr cast(const Expr& value, DType dtype) { return operation(ScalarOp::Cast, {value}, dtype); }

Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  return operation(ScalarOp::Select, {condition, if_true, if_false});
}

Expr guard(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  SUPPLE_CHECK(if_true->dtype == if_false->dtype && condition->lanes == 1, "a malformed guard");
  const int lanes = std::max(if_true->lanes, if_false->lanes);
  if (as_literal(condition)) return splat(is_true(condition) ? if_true : if_false, lanes);
  return Expr({.kind = ExprKind::Guard,
               .dtype = if_true->dtype,
               .lanes = lanes,
               .operands = {condition, splat(if_true, lanes), splat(if_false, lanes)}});
}

Expr checked(const Expr& condition, const Expr& value, int failure, const std::vector<Expr>& sizes) {
  if (is_true(condition)) return value;
  std::vector<Expr> operands = {condition, value};
  operands.insert(operands.end(), sizes.begin(), sizes.end());
  const int lanes = widest(operands);
  for (Expr& operand : operands) operand = splat(operand, lanes);
  return Expr({.kind = ExprKind::Check,
               .dtype = value->dtype,
               .lanes = lanes,
               .operands = operands,
               .number = failure});
}

Expr read(std::string tensor, DType dtype, std::vector<Expr> subscripts) {
  return Expr(
      {.kind = ExprKind::Read, .dtype = dtype, .operands = std::move(subscripts), .name = std::move(tensor)});
}

Expr splat(const Expr& value, int lanes) {
  if (value->lanes == lanes) return value;
  SUPPLE_CHECK(value->lanes == 1, "vectors of different widths meet");
  return Expr({.kind = ExprKind::Splat, .dtype = value->dtype, .lanes = lanes, .operands = {value}});
}

Expr operator+(const Expr& a, const Expr& b) { return operation(ScalarOp::Add, {a, b}); }
Expr operator-(const Expr& a, const Expr& b) { return operation(ScalarOp::Sub, {a, b}); }
Expr operator*(const Expr& a, const Expr& b) { return operation(ScalarOp::Mul, {a, b}); }
Expr operator/(const Expr& a, const Expr& b) { return operation(ScalarOp::Div, {a, b}); }
Expr equal(const Expr& a, const Expr& b) { return operation(ScalarOp::Equal, {a, b}); }
Expr less(const Expr& a, const Expr& b) { return operation(ScalarOp::Less, {a, b}); }
Expr less_equal(const Expr& a, const Expr& b) { return operation(ScalarOp::LessEqual, {a, b}); }
Expr both(const Expr& a, const Expr& b) { return operation(ScalarOp::And, {a, b}); }
Expr negation(const Expr& condition) { return operation(ScalarOp::Not, {condition}); }

Expr in_range(const Expr& position, const Dim& extent) {
  return both(less_equal(Dim(0), position), less(position, extent));
}

std::vector<Expr> to_exprs(const std::vector<Dim>& dims) { return {dims.begin(), dims.end()}; }

std::optional<std::vector<Dim>> to_dims(const std::vector<Expr>& exprs) {
  std::vector<Dim> dims;
  for (const Expr& expr : exprs) {
    if (as_dim(expr) == nullptr) return std::nullopt;
    dims.push_back(expr->dim);
  }
  return dims;
}

Expr with_operands(const Expr& expr, std::vector<Expr> operands) {
  if (std::ranges::equal(operands, expr->operands, {}, &Expr::get, &Expr::get)) return expr;
  switch (expr->kind) {
    case ExprKind::Apply: return operation(expr->op, std::move(operands), expr->dtype);
    case ExprKind::Guard: return guard(operands[0], operands[1], operands[2]);
    case ExprKind::Check:
      return checked(operands[0], operands[1], expr->number, {operands.begin() + 2, operands.end()});
    default: break;
  }
  ExprNode node = *expr.get();
  node.operands = std::move(operands);
  return Expr(std::move(node));
}

void visit(const Expr& expr, const std::function<void(const Expr&)>& visitor) {
  std::unordered_set<const ExprNode*> seen;
  const auto walk = [&](const auto& self, const Expr& current) -> void {
    if (!seen.insert(current.get()).second) return;
    for (const Expr& operand : current->operands) self(self, operand);
    visitor(current);
  };
  walk(walk, expr);
}

bool contains(const Expr& expr, const std::function<bool(const Expr&)>& predicate) {
  bool found = false;
  visit(expr, [&](const Expr& part) { found = found || predicate(part); });
  return found;
}

Expr transform(const Expr& expr, const std::function<Expr(const Expr&)>& rule) {
  std::unordered_map<const ExprNode*, Expr> rebuilt;
  visit(expr, [&](const Expr& part) {
    std::vector<Expr> operands;
    for (const Expr& operand : part->operands) operands.push_back(rebuilt.at(operand.get()));
    const Expr next = with_operands(part, operands);
    // Simplification may hand back one of the operands, which the rule has already seen.
    const bool seen =
        std::ranges::any_of(operands, [&](const Expr& operand) { return operand.get() == next.get(); });
    rebuilt.emplace(part.get(), seen ? next : rule(next));
  });
  return rebuilt.at(expr.get());
}

Expr substitute(const Expr& expr, const DimMap<Dim>& replacements) {
  return transform(expr, [&](const Expr& part) {
    if (part->dim.is_constant()) return part;
    ExprNode node = *part.get();
    node.dim = substitute(node.dim, replacements);
    return node.dim == part->dim ? part : Expr(std::move(node));
  });
}

bool depends_on(const Expr& expr, const Symbol& symbol) {
  return contains(expr, [&](const Expr& part) { return depends_on(part->dim, symbol); });
}

void collect_symbols(const Expr& expr, DimSet& symbols) {
  visit(expr, [&](const Expr& part) { collect_symbols(part->dim, symbols); });
}

Expr share_repeats(const Expr& expr) {
  std::unordered_multimap<size_t, Expr> known;
  return transform(expr, [&](const Expr& part) {
    size_t hash =
        hash_combine(hash_combine(part->dim.hash(), part->value.integer), static_cast<size_t>(part->op));
    hash = hash_combine(hash, std::hash<std::string>()(part->name));
    for (const Expr& operand : part->operands)
      hash = hash_combine(hash, std::hash<const void*>()(operand.get()));
    const auto fields = [](const Expr& each) {
      return std::tuple(each->kind, each->dtype, each->lanes, each->op, each->value.integer, each->dim,
                        each->name, each->kind == ExprKind::Read ? 0 : each->number, each->picks);
    };
    for (auto [other, end] = known.equal_range(hash); other != end; ++other) {
      if (fields(other->second) == fields(part) &&
          std::ranges::equal(other->second->operands, part->operands, {}, &Expr::get, &Expr::get))
        return other->second;
    }
    return known.emplace(hash, part)->second;
  });
}

int cost_of(const Expr& expr) {
  int cost = 0;
  visit(expr, [&](const Expr& part) {
    if (part->kind == ExprKind::Apply) cost += info(part->op).cost;
    if (part->kind == ExprKind::Read || part->kind == ExprKind::Load) cost += 1;
  });
  return cost;
}

}  // namespace supple
