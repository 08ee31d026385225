#include "loop/expand_math.h"

#include <cmath>

#include "loop/math_parts.h"

namespace supple::loop {
namespace {

using math::at_least;
using math::at_most;
using math::fma;
using math::real;

Expr extremum(ScalarOp op, Expr a, Expr b) {
  if (as_literal(a)) std::swap(a, b);
  const Expr keeps_nan_of_a = op == ScalarOp::Min ? at_most(a, b) : at_least(a, b);
  return select(equal(b, b), keeps_nan_of_a, b);
}

/// Halves the vector until one lane is left. The order is fixed, so sums have the same bits on every run.
Expr fold_lanes(ScalarOp op, Expr vector) {
  while (vector->lanes > 1) {
    std::vector<int> low(vector->lanes / 2);
    std::vector<int> high(low.size());
    for (int i = 0; i < std::ssize(low); ++i) std::tie(low[i], high[i]) = std::pair(i, i + std::ssize(low));
    const Expr a = shuffle(vector, vector, low);
    const Expr b = shuffle(vector, vector, high);
    const bool compares = is_float(a->dtype) && (op == ScalarOp::Min || op == ScalarOp::Max);
    vector = compares ? extremum(op, a, b) : operation(op, {a, b});
  }
  return vector;
}

/// Only a vector with a lane beyond the formula's reach goes to the library.
Expr completed(const math::Partial& partial, const Expr& call) {
  const Expr called = guard(fold_lanes(ScalarOp::Or, partial.is_beyond), call, call->operands[0]);
  return select(partial.is_beyond, called, partial.value);
}

/// Not every GPU has float64, which some of these take, and each has a vectorised library of its own.
Expr expand_for_cpu(const Expr& expr) {
  using enum ScalarOp;
  const Expr& x = expr->operands[0];
  switch (expr->op) {
    case Sin:
    case Cos: return completed(math::sinusoid(x, expr->op == Cos), expr);
    case Tan: return completed(math::tan(x), expr);
    case Rem: return completed(math::remainder(x, expr->operands[1]), expr);
    case Pow: return math::pow(x, expr->operands[1]);
    case Asin: return math::asin(x);
    case Acos: return math::acos(x);
    case Atan: return math::atan(x);
    case Sinh: return math::sinh(x);
    case Cosh: return math::cosh(x);
    case Asinh: return math::asinh(x);
    case Acosh: return math::acosh(x);
    case Atanh: return math::atanh(x);
    case Log1p: return math::log1p(x);
    case Expm1: return math::expm1(x);
    default: return expr;
  }
}

/// `x / divisor` for a small odd divisor, correctly rounded and several times faster. The remainder of the
/// first guess is exact, and no quotient by such a divisor lies near enough to a tie for the correction to
/// miss. Zeros and infinities keep the first guess. It needs a multiply-add with one rounding.
Expr quotient(const Expr& x, double divisor) {
  const Expr inverse = real(1 / divisor);
  const Expr guess = x * inverse;
  const Expr rest = fma(guess, real(-divisor), x);
  return select(less(real(0), operation(ScalarOp::Abs, {rest})), fma(rest, inverse, guess), guess);
}

bool is_small_odd(const Expr& divisor) {
  constexpr double kLargest = 1024;
  const double value = as_literal(divisor).value_or(Scalar::of_real(0)).real;
  return value > 1 && value < kLargest && std::fmod(value, 2) == 1;
}

Expr expand(const Expr& expr, const Machine& machine) {
  if (expr->kind == ExprKind::Across) return fold_lanes(expr->op, expr->operands[0]);
  if (expr->kind != ExprKind::Apply || !is_float(expr->dtype)) return expr;
  const Expr& x = expr->operands[0];
  if (expr->op == ScalarOp::Min || expr->op == ScalarOp::Max) return extremum(expr->op, x, expr->operands[1]);
  if (const Expr zero = literal(0.0, expr->dtype); expr->op == ScalarOp::MulOrZero)
    return select(equal(x, zero), zero, x * expr->operands[1]);
  const bool scales = machine.scales && expr->dtype == DType::F32 && expr->lanes == machine.lanes();
  if (expr->op == ScalarOp::Scale && !scales && !machine.gpu) {
    const Expr exponent = cast(operation(ScalarOp::Floor, {expr->operands[1]}), DType::F64);
    return cast(cast(x, DType::F64) * operation(ScalarOp::Pow, {literal(2.0, DType::F64), exponent}),
                x->dtype);
  }
  if (expr->dtype != DType::F32) return expr;
  const bool fuses = machine.vector_bytes >= 32 && expr->lanes > 1;
  if (expr->op == ScalarOp::Div && fuses && is_small_odd(expr->operands[1]))
    return quotient(x, as_literal(expr->operands[1]).value().real);
  switch (expr->op) {
    case ScalarOp::Exp: return math::exp(x, scales);
    case ScalarOp::Log: return math::log(x);
    case ScalarOp::Erf: return math::erf(x);
    case ScalarOp::Tanh: return math::tanh(x);
    default: return machine.gpu ? expr : expand_for_cpu(expr);
  }
}

}  // namespace

void expand_math(Function& function, const Machine& machine) {
  map_expressions(function.body, [&](const Expr& expr) {
    return transform(expr, [&](const Expr& part) { return expand(part, machine); });
  });
}

}  // namespace supple::loop
