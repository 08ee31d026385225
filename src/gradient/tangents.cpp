#include "gradient/tangents.h"

#include <unordered_map>

#include "gradient/scalar_rules.h"

namespace supple::gradient {
namespace {

Expr either(const Expr& a, const Expr& b) {
  if (is_true(a) || is_false(b)) return a;
  return is_true(b) || is_false(a) ? b : operation(ScalarOp::Or, {a, b});
}

Tangent through_guard(const Expr& condition, const Tangent& first, const Tangent& second) {
  if (!first.value && !second.value) return first;
  const Expr zero = literal(0.0, (first.value ? first.value : second.value)->dtype);
  return {guard(condition, first.value ? first.value : zero, second.value ? second.value : zero),
          guard(condition, first.reached, second.reached)};
}

}  // namespace

Tangent tangent_of(const Expr& expr, const Expr& element, const Expr& seed) {
  std::unordered_map<const ExprNode*, Tangent> known;
  visit(expr, [&](const Expr& part) {
    Tangent own{{}, truth(false)};
    const auto operand = [&](size_t position) { return known.at(part->operands[position].get()); };
    const DType dtype = wide_type(part->dtype);
    if (part.get() == element.get()) {
      own = {cast(seed, dtype), truth(true)};
    } else if (part->kind == ExprKind::Guard) {
      own = through_guard(part->operands[0], operand(1), operand(2));
    } else if (part->kind == ExprKind::Check && operand(1).value) {
      std::vector<Expr> operands = part->operands;
      operands[1] = operand(1).value;
      own = {checked(operands[0], operands[1], part->number, {operands.begin() + 2, operands.end()}),
             guard(operands[0], operand(1).reached, truth(false))};
    } else if (part->kind == ExprKind::Apply && (is_float(dtype) || part->op == ScalarOp::Bitcast)) {
      for (size_t i = 0; i < part->operands.size(); ++i) {
        const Tangent inner = operand(i);
        const Expr term =
            inner.value ? chain(part->op, part->operands, part, i, cast(inner.value, dtype)) : Expr();
        if (term) own = {own.value ? own.value + term : term, either(own.reached, inner.reached)};
      }
    }
    known.emplace(part.get(), own);
  });
  return known.at(expr.get());
}

}  // namespace supple::gradient
