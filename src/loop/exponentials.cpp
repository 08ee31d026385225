// The float32 functions that come down to exp and log.
#include <array>

#include "loop/math_parts.h"

namespace supple::loop::math {
namespace {

/// From here on, a square hides 1 and soon overflows.
constexpr double kLarge = 0x1p30;

Expr root(const Expr& x) { return operation(ScalarOp::Sqrt, {x}); }
Expr clamp_magnitude(const Expr& x, double limit) { return at_least(at_most(x, real(limit)), real(-limit)); }

/// x P(x^2) / Q(x^2), for an odd function that tends to 1. The ratio is above 1 at `limit`, so the ends are
/// exact.
Expr saturating_ratio(const Expr& argument, double limit, std::span<const double> p,
                      std::span<const double> q) {
  const Expr x = clamp_magnitude(argument, limit);
  const Expr square = x * x;
  return clamp_magnitude(x * polynomial(square, p) / polynomial(square, q), 1);
}

/// (exp(x) - 1) / 4, which is finite wherever sinh is.
Expr quarter_of_expm1(const Expr& argument) {
  constexpr std::array kTaylor = {1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040};
  const Expr x = at_least(at_most(argument, real(89.5)), real(-18));
  const Expr shifted = fma(x, real(std::numbers::log2e), real(kRounder));
  const Expr n = shifted - real(kRounder);
  const Expr r = fma(n, real(-kLn2Low), fma(n, real(-kLn2High), x));
  const Expr scale = real_of(shift_left(bits_of(shifted), 23) + bits_of(real(0.25)));
  return fma(scale, fma(r * r, polynomial(r, kTaylor), r), scale - real(0.25));
}

/// `value`, or `x` itself where that is too small to differ from it. This also keeps the sign of 0.
Expr unless_tiny(const Expr& x, const Expr& value) {
  return select(less(magnitude(x), real(0x1p-25)), x, value);
}

/// log(1 + `small`) unless `x` is large, and then log(2 x).
Expr log_near_twice(const Expr& x, const Expr& small) {
  const Expr is_large = less(real(kLarge), x);
  return log1p(select(is_large, x, small)) + select(is_large, real(std::numbers::ln2), real(0));
}

Expr is_whole(const Expr& size) {
  return operation(ScalarOp::Or,
                   {less_equal(real(0x1p23), size), equal(size + real(0x1p23) - real(0x1p23), size)});
}

/// The logarithm to base 2 of a positive, finite float32, as a float64 that is right to 40 bits.
Expr wide_log2(const Expr& x) {
  constexpr std::array kSeries = {1.0, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9, 1.0 / 11, 1.0 / 13};
  const Expr subnormal = less(x, real(0x1p-126));
  const Expr bits = bits_of(select(subnormal, x * real(0x1p23), x));
  const Expr exponent = shift_right(bits - bits_of(real(std::numbers::sqrt2 / 2)), 23);
  const Expr fraction = cast(real_of(bits - shift_left(exponent, 23)), DType::F64);
  const Expr s = (fraction - wide(1)) / (fraction + wide(1));
  const Expr whole = cast(exponent - select(subnormal, integer(23), integer(0)), DType::F64);
  return fma(s * wide(2 * std::numbers::log2e), polynomial(s * s, kSeries), whole);
}

/// 2 to the power of a float64, rounded to float32.
Expr narrow_exp2(const Expr& argument) {
  constexpr std::array kTaylor = {1.0,       1.0,       1.0 / 2,    1.0 / 6,    1.0 / 24,
                                  1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320};
  const Expr x = at_least(at_most(argument, wide(200)), wide(-200));
  const Expr shifted = x + wide(kWideRounder);
  const Expr r = (x - (shifted - wide(kWideRounder))) * wide(std::numbers::ln2);
  return cast(polynomial(r, kTaylor) * real_of(shift_left(bits_of(shifted), 52) + bits_of(wide(1))),
              DType::F32);
}

}  // namespace

/// exp(x) = 2^n exp(r), with |r| at most ln 2 / 2.
Expr exp(const Expr& argument, bool scales) {
  constexpr std::array kTail = {1.0, 1.0, 0.49999994, 0.16666521, 0.04166839, 0.008368736, 0.0013814559};
  // Masked attention scores land here. Reaching 0 by underflow instead is very slow on some CPUs.
  const Expr vanishes = less(argument, real(-104));
  const Expr bounded = at_most(argument, real(89));
  const Expr x = scales ? bounded : select(vanishes, real(0), bounded);
  const Expr rounder = real(kRounder);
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
  const Expr outside = select(equal(x, real(0)), real(-kInfinity), real(kNaN));
  return select(less(real(0), x), select(less(x, real(kInfinity)), result, x), outside);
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

Expr expm1(const Expr& x) { return unless_tiny(x, real(4) * quarter_of_expm1(x)); }

/// The second term makes up for the rounding of 1 + x.
Expr log1p(const Expr& x) {
  const Expr sum = x + real(1);
  const Expr correction = (x - (sum - real(1))) / sum;
  return unless_tiny(x, log(sum) + select(equal(correction, correction), correction, real(0)));
}

Expr sinh(const Expr& x) {
  const Expr half = real(2) * quarter_of_expm1(magnitude(x));
  const Expr bounded = at_most(half, real(kLarge));
  return unless_tiny(x, signed_like(fma(real(0.5), bounded / (bounded + real(0.5)), half), x));
}

Expr cosh(const Expr& x) {
  const Expr half = fma(real(2), quarter_of_expm1(magnitude(x)), real(0.5));
  return half + (real(0.25) / half);
}

Expr asinh(const Expr& x) {
  const Expr a = magnitude(x);
  return signed_like(log_near_twice(a, a + (a * a / (real(1) + root(fma(a, a, real(1)))))), x);
}

Expr acosh(const Expr& x) {
  const Expr above = x - real(1);
  return select(less(x, real(1)), real(kNaN),
                log_near_twice(x, above + root(fma(above, above, above + above))));
}

Expr atanh(const Expr& x) {
  const Expr a = magnitude(x);
  return unless_tiny(x, signed_like(real(0.5) * log1p((a + a) / (real(1) - a)), x));
}

/// 2^(y log2 |x|) in float64, with C's rules for signs, zeros and infinities.
Expr pow(const Expr& x, const Expr& y) {
  const Expr a = magnitude(x);
  const Expr is_ordinary = both(less(real(0), a), less(a, real(kInfinity)));
  const Expr extreme = cast(select(equal(a, real(0)), real(-kInfinity), a), DType::F64);
  const Expr size = narrow_exp2(cast(y, DType::F64) * select(is_ordinary, wide_log2(a), extreme));
  const Expr is_integer = is_whole(magnitude(y));
  const Expr is_odd = both(is_integer, negation(is_whole(magnitude(y) * real(0.5))));
  const Expr is_complex = both(both(is_ordinary, less(x, real(0))), negation(is_integer));
  const Expr value = select(is_odd, signed_like(size, x), select(is_complex, real(kNaN), size));
  const Expr is_one = operation(
      ScalarOp::Or, {equal(x, real(1)), both(equal(a, real(1)), equal(magnitude(y), real(kInfinity)))});
  return select(operation(ScalarOp::Or, {is_one, equal(y, real(0))}), real(1), value);
}

}  // namespace supple::loop::math
