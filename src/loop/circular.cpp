// The float32 functions of angles, and the remainder.
#include <array>

#include "loop/math_parts.h"

namespace supple::loop::math {
namespace {

using std::numbers::pi;

/// Up to this argument, float64 keeps the reduced angle exact enough even beside a root.
constexpr double kLargestAngle = 0x1p25;

/// `x - n pi`, with pi in two parts. The second includes what float64 leaves out.
Expr less_half_turns(const Expr& x, const Expr& n) {
  constexpr double kPiHigh = 0x1.921fb54p1;  // NOLINT(modernize-use-std-numbers)
  constexpr double kPiLow = (pi - kPiHigh) + 1.2246467991473532e-16;
  return fma(n, wide(-kPiLow), fma(n, wide(-kPiHigh), x));
}

/// x + x^3 P(x^2).
Expr odd_series(const Expr& x, const Expr& square, std::span<const double> tail) {
  return fma(x * square, polynomial(square, tail), x);
}

/// asin |x| if that is at most 1/2, and else (acos |x|) / 2.
struct HalfArc {
  Expr is_far;
  Expr angle;
};

HalfArc half_arc(const Expr& x) {
  constexpr std::array kTail = {0.16666754, 0.074952416, 0.045477092, 0.024147633, 0.042218506};
  const Expr a = magnitude(x);
  const Expr is_far = less(real(0.5), a);
  const Expr square = select(is_far, fma(a, real(-0.5), real(0.5)), a * a);
  return {is_far, odd_series(select(is_far, operation(ScalarOp::Sqrt, {square}), a), square, kTail)};
}

}  // namespace

/// sin(x) = (-1)^n sin(x - n pi), and cos(x) = (-1)^n sin(x - (n - 1/2) pi), with the angle within pi / 2.
Partial sinusoid(const Expr& argument, bool is_cosine) {
  constexpr std::array kTaylor = {1.0,          -1.0 / 6,        1.0 / 120,       -1.0 / 5040,
                                  1.0 / 362880, -1.0 / 39916800, 1.0 / 6227020800};
  const Expr x = cast(argument, DType::F64);
  const Expr phase = wide(is_cosine ? 0.5 : 0);
  const Expr shifted = fma(x, wide(std::numbers::inv_pi), phase) + wide(kWideRounder);
  const Expr angle = less_half_turns(x, shifted - wide(kWideRounder) - phase);
  const Expr bits = bits_of(angle * polynomial(angle * angle, kTaylor));
  return {cast(real_of(operation(ScalarOp::Xor, {bits, shift_left(bits_of(shifted), 63)})), DType::F32),
          less(real(kLargestAngle), magnitude(argument))};
}

/// tan(r + n pi / 2) is tan(r) for an even n, and else -1 / tan(r).
Partial tan(const Expr& argument) {
  constexpr std::array kTail = {0.33333138, 0.13339236, 0.053378254, 0.024539007, 0.0029571159, 0.009475921};
  const Expr x = cast(argument, DType::F64);
  const Expr shifted = fma(x, wide(2 * std::numbers::inv_pi), wide(kWideRounder));
  const Expr r = cast(less_half_turns(x, (shifted - wide(kWideRounder)) * wide(0.5)), DType::F32);
  const Expr near = odd_series(r, r * r, kTail);
  const Expr is_odd = less(shift_left(cast(bits_of(shifted), DType::I32), 31), integer(0));
  return {select(equal(argument, real(0)), argument, select(is_odd, real(-1) / near, near)),
          less(real(kLargestAngle), magnitude(argument))};
}

/// While the quotient has 24 bits, its product with the divisor is exact in float64.
Partial remainder(const Expr& x, const Expr& y) {
  const Expr ratio = magnitude(x) / magnitude(y);
  const Expr divisor = cast(magnitude(y), DType::F64);
  const Expr n = cast(ratio, DType::F64) + wide(kWideRounder) - wide(kWideRounder);
  const Expr rest = cast(magnitude(x), DType::F64) - (n * divisor);
  const Expr is_usual = both(less(ratio, real(0x1p22)), less(magnitude(y), real(kInfinity)));
  return {signed_like(cast(select(less(rest, wide(0)), rest + divisor, rest), DType::F32), x),
          negation(is_usual)};
}

Expr asin(const Expr& x) {
  const auto [is_far, angle] = half_arc(x);
  return signed_like(select(is_far, fma(angle, real(-2), real(pi / 2)), angle), x);
}

Expr acos(const Expr& x) {
  const auto [is_far, angle] = half_arc(x);
  const Expr far = select(less(x, real(0)), fma(angle, real(-2), real(pi)), angle + angle);
  return select(is_far, far, real(pi / 2) - signed_like(angle, x));
}

Expr atan(const Expr& x) {
  constexpr std::array kTail = {-0.33333167, 0.19994137, -0.14214201,  0.10678909,
                                -0.0758051,  0.04355272, -0.016580673, 0.002974461};
  const Expr a = magnitude(x);
  const Expr is_far = less(real(1), a);
  const Expr z = select(is_far, real(1) / a, a);
  const Expr angle = odd_series(z, z * z, kTail);
  return signed_like(select(is_far, real(pi / 2) - angle, angle), x);
}

}  // namespace supple::loop::math
