#include "loop/expand_math.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

namespace supple::loop {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// ln 2 in two parts. The first has few enough bits that its product with an exponent is exact.
constexpr double kLn2High = 0x1.62e4p-1;  // NOLINT(modernize-use-std-numbers)
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

Expr real(double value) { return literal(value, DType::F32); }
Expr integer(std::int32_t value) { return literal(Scalar::of_integer(value), DType::I32); }
Expr bits_of(const Expr& x) { return operation(ScalarOp::Bitcast, {x}, DType::I32); }
Expr real_of(const Expr& bits) { return operation(ScalarOp::Bitcast, {bits}, DType::F32); }
Expr fma(const Expr& a, const Expr& b, const Expr& c) { return operation(ScalarOp::MulAdd, {a, b, c}); }
Expr shift_left(const Expr& a, int count) { return operation(ScalarOp::ShiftLeft, {a, integer(count)}); }
Expr shift_right(const Expr& a, int count) { return operation(ScalarOp::ShiftRight, {a, integer(count)}); }

// Both keep a NaN in `x`, and are one instruction on x86.
Expr at_most(const Expr& x, const Expr& limit) { return select(less(limit, x), limit, x); }
Expr at_least(const Expr& x, const Expr& limit) { return select(less(x, limit), limit, x); }
Expr clamp_magnitude(const Expr& x, double limit) { return at_least(at_most(x, real(limit)), real(-limit)); }

/// The coefficients start with the constant term.
Expr polynomial(const Expr& x, std::span<const double> coefficients) {
  Expr sum = literal(coefficients.back(), x->dtype);
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = fma(sum, x, literal(coefficients[i], x->dtype));
  return sum;
}

/// exp(x) = 2^n exp(r), with |r| at most ln 2 / 2.
Expr exp(const Expr& argument, bool scales) {
  constexpr std::array kTail = {1.0, 1.0, 0.49999994, 0.16666521, 0.04166839, 0.008368736, 0.0013814559};
  // Masked attention scores land here. Reaching 0 by underflow instead is very slow on some CPUs.
  const Expr vanishes = less(argument, real(-104));
  const Expr bounded = at_most(argument, real(89));
  const Expr x = scales ? bounded : select(vanishes, real(0), bounded);
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  const Expr rounder = real(0x1.8p23);
  const Expr shifted = fma(x, real(std::numbers::log2e), rounder);
  const Expr n = shifted - rounder;
  const Expr r = fma(n, real(-kLn2Low), fma(n, real(-kLn2High), x));
  if (scales) return select(vanishes, real(0), operation(ScalarOp::Scale, {polynomial(r, kTail), n}));
  // 2^n may be subnormal or overflow, so it is applied in two halves.
  const Expr half = shift_left(shift_right(bits_of(shifted), 1), 23);
  const Expr rest = shift_left(bits_of(shifted), 23) - half;
  const Expr scaled = real_of(bits_of(polynomial(r, kTail)) + half) * real_of(rest + bits_of(real(1)));
  return select(vanishes, real(0), select(equal(x, x), scaled, x));
}

/// log(x) = e ln 2 + log(1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
Expr log(const Expr& x) {
  constexpr std::array kTail = {-0.49999988, 0.33333325, -0.25001585, 0.20001975, -0.16609032,
                                0.14181817,  -0.1324342, 0.12904508,  -0.07620643};
  const Expr subnormal = less(x, real(0x1p-126));
  const Expr bits = bits_of(select(subnormal, x * real(0x1p23), x));
  const Expr exponent = shift_right(bits - bits_of(real(std::numbers::sqrt2 / 2)), 23);
  const Expr f = real_of(bits - shift_left(exponent, 23)) - real(1);
  const Expr e = cast(exponent, DType::F32) - select(subnormal, real(23), real(0));
  const Expr result = fma(e, real(kLn2High), fma(f * f, polynomial(f, kTail), e * real(kLn2Low)) + f);
  const Expr outside =
      select(equal(x, real(0)), real(-kInfinity), real(std::numeric_limits<double>::quiet_NaN()));
  return select(less(real(0), x), select(less(x, real(kInfinity)), result, x), outside);
}

/// x P(x^2) / Q(x^2), for an odd function that tends to 1. The ratio is above 1 at `limit`, so the ends are
/// exact.
Expr saturating_ratio(const Expr& argument, double limit, std::span<const double> p,
                      std::span<const double> q) {
  const Expr x = clamp_magnitude(argument, limit);
  const Expr square = x * x;
  return clamp_magnitude(x * polynomial(square, p) / polynomial(square, q), 1);
}

Expr erf(const Expr& x) {
  constexpr std::array kP = {1.1283791, 0.18966714, 0.052668124, 0.0037383598, 0.00028506256, 2.0664716e-06};
  constexpr std::array kQ = {1.0, 0.5014209, 0.11381909, 0.014914305, 0.0011573796, 3.827002e-05};
  return saturating_ratio(x, 4.5, kP, kQ);
}

Expr tanh(const Expr& x) {
  constexpr std::array kP = {1.0, 0.1338103, 0.003495592, 2.060914e-05, 1.3354733e-08};
  constexpr std::array kQ = {1.0, 0.46714345, 0.025876997, 0.00032856409, 7.7765895e-07};
  return saturating_ratio(x, 11, kP, kQ);
}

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

/// sin(x) = (-1)^n sin(x - n pi), and cos(x) = (-1)^n sin(x - (n - 1/2) pi), with the angle within pi / 2.
/// float64 keeps that angle exact enough even beside a root. Only huge arguments go to the library.
Expr sinusoid(const Expr& expr) {
  constexpr double kLargest = 0x1p25;
  // Pi in two parts, as for ln 2. The second includes what float64 leaves out.
  constexpr double kPiHigh = 0x1.921fb54p1;  // NOLINT(modernize-use-std-numbers)
  constexpr double kPiLow = (std::numbers::pi - kPiHigh) + 1.2246467991473532e-16;
  constexpr std::array kTaylor = {1.0,          -1.0 / 6,        1.0 / 120,       -1.0 / 5040,
                                  1.0 / 362880, -1.0 / 39916800, 1.0 / 6227020800};
  const auto wide = [](double value) { return literal(value, DType::F64); };
  const auto wide_bits = [](const Expr& value) { return operation(ScalarOp::Bitcast, {value}, DType::I64); };
  const Expr& argument = expr->operands[0];
  const Expr x = cast(argument, DType::F64);
  const Expr phase = wide(expr->op == ScalarOp::Cos ? 0.5 : 0);
  const Expr rounder = wide(0x1.8p52);
  const Expr shifted = fma(x, wide(std::numbers::inv_pi), phase) + rounder;
  const Expr n = shifted - rounder - phase;
  const Expr angle = fma(n, wide(-kPiLow), fma(n, wide(-kPiHigh), x));
  const Expr sign = operation(ScalarOp::ShiftLeft, {wide_bits(shifted), Dim(63)});
  const Expr bits = operation(ScalarOp::Xor, {wide_bits(angle * polynomial(angle * angle, kTaylor)), sign});
  const Expr is_huge = less(real(kLargest), operation(ScalarOp::Abs, {argument}));
  return select(is_huge, guard(fold_lanes(ScalarOp::Or, is_huge), expr, argument),
                cast(operation(ScalarOp::Bitcast, {bits}, DType::F64), DType::F32));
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
  // Not every GPU has float64, which these would take, and each has a library with them.
  if (machine.gpu && (expr->op == ScalarOp::Scale || expr->op == ScalarOp::Sin || expr->op == ScalarOp::Cos))
    return expr;
  if (expr->op == ScalarOp::Scale && !scales) {
    const Expr exponent = cast(operation(ScalarOp::Floor, {expr->operands[1]}), DType::F64);
    return cast(cast(x, DType::F64) * operation(ScalarOp::Pow, {literal(2.0, DType::F64), exponent}),
                x->dtype);
  }
  if (expr->dtype != DType::F32) return expr;
  const bool fuses = machine.vector_bytes >= 32 && expr->lanes > 1;
  if (expr->op == ScalarOp::Div && fuses && is_small_odd(expr->operands[1]))
    return quotient(x, as_literal(expr->operands[1]).value().real);
  switch (expr->op) {
    case ScalarOp::Exp: return exp(x, scales);
    case ScalarOp::Log: return log(x);
    case ScalarOp::Erf: return erf(x);
    case ScalarOp::Tanh: return tanh(x);
    case ScalarOp::Sin:
    case ScalarOp::Cos: return sinusoid(expr);
    default: return expr;
  }
}

}  // namespace

void expand_math(Function& function, const Machine& machine) {
  map_expressions(function.body, [&](const Expr& expr) {
    return transform(expr, [&](const Expr& part) { return expand(part, machine); });
  });
}

}  // namespace supple::loop
