#pragma once

#include <limits>
#include <numbers>
#include <span>

#include "loop/loop.h"

// What the float32 functions are written with.
namespace supple::loop::math {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
/// ln 2 in two parts. The first has few enough bits that its product with an exponent is exact.
constexpr double kLn2High = 0x1.62e4p-1;  // NOLINT(modernize-use-std-numbers)
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;
/// Adding one of these rounds a float32 or a float64 to an integer, and leaves that in the low bits.
constexpr double kRounder = 0x1.8p23;
constexpr double kWideRounder = 0x1.8p52;

inline Expr real(double value) { return literal(value, DType::F32); }
inline Expr wide(double value) { return literal(value, DType::F64); }
inline Expr integer(std::int32_t value) { return literal(Scalar::of_integer(value), DType::I32); }

inline Expr bits_of(const Expr& x) {
  return operation(ScalarOp::Bitcast, {x}, x->dtype == DType::F64 ? DType::I64 : DType::I32);
}
inline Expr real_of(const Expr& bits) {
  return operation(ScalarOp::Bitcast, {bits}, bits->dtype == DType::I64 ? DType::F64 : DType::F32);
}
inline Expr shift_left(const Expr& a, int count) {
  return operation(ScalarOp::ShiftLeft, {a, literal(Scalar::of_integer(count), a->dtype)});
}
inline Expr shift_right(const Expr& a, int count) {
  return operation(ScalarOp::ShiftRight, {a, literal(Scalar::of_integer(count), a->dtype)});
}

inline Expr fma(const Expr& a, const Expr& b, const Expr& c) {
  return operation(ScalarOp::MulAdd, {a, b, c});
}
inline Expr magnitude(const Expr& x) { return operation(ScalarOp::Abs, {x}); }

// Both keep a NaN in `x`, and are one instruction on x86.
inline Expr at_most(const Expr& x, const Expr& limit) { return select(less(limit, x), limit, x); }
inline Expr at_least(const Expr& x, const Expr& limit) { return select(less(x, limit), limit, x); }

/// The coefficients start with the constant term.
inline Expr polynomial(const Expr& x, std::span<const double> coefficients) {
  Expr sum = literal(coefficients.back(), x->dtype);
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = fma(sum, x, literal(coefficients[i], x->dtype));
  return sum;
}

// exponentials.cpp.

/// With `scales`, the machine has an instruction for ScalarOp::Scale.
Expr exp(const Expr& argument, bool scales);
Expr log(const Expr& x);
Expr erf(const Expr& x);
Expr tanh(const Expr& x);
Expr expm1(const Expr& x);
Expr log1p(const Expr& x);
Expr sinh(const Expr& x);
Expr cosh(const Expr& x);
Expr asinh(const Expr& x);
Expr acosh(const Expr& x);
Expr atanh(const Expr& x);
Expr pow(const Expr& x, const Expr& y);

// circular.cpp. Each result is right only where its `Partial` says.

struct Partial {
  Expr value;
  Expr is_beyond;
};

Partial sinusoid(const Expr& argument, bool is_cosine);
Partial tan(const Expr& argument);
Partial remainder(const Expr& x, const Expr& y);
Expr asin(const Expr& x);
Expr acos(const Expr& x);
Expr atan(const Expr& x);

/// `size`, which is not negative, with the sign of `x`.
inline Expr signed_like(const Expr& size, const Expr& x) {
  const Expr sign = operation(ScalarOp::And, {bits_of(x), integer(INT32_MIN)});
  return real_of(operation(ScalarOp::Or, {bits_of(size), sign}));
}

}  // namespace supple::loop::math
