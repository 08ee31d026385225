#include "ops/special.h"

#include <array>
#include <cmath>
#include <numbers>
#include <ranges>

#include "ops/math.h"

namespace supple::ops {
namespace {

using std::numbers::pi;
using Polynomial = std::vector<long double>;

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// The gamma function's series are used this far from 0 or more, where they reach float64's precision.
constexpr int kShift = 10;
/// The Bernoulli numbers B2, B4...
constexpr std::array kBernoulli = {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6};

/// The polynomial that meets `function` at Chebyshev's points in [-1, 1], its constant term first.
Polynomial interpolate(const std::function<long double(long double)>& function, int terms) {
  Polynomial sum(terms);
  Polynomial previous(terms + 1);
  Polynomial current(terms + 1);
  current[0] = 1;
  for (int degree = 0; degree < terms; ++degree) {
    long double weight = 0;
    for (int point = 0; point < terms; ++point) {
      const long double angle = std::numbers::pi_v<long double> * (point + 0.5L) / terms;
      weight += function(std::cos(angle)) * std::cos(degree * angle) * (degree == 0 ? 1 : 2) / terms;
    }
    for (int power = 0; power < terms; ++power) sum[power] += weight * current[power];
    for (int power = 0; power <= terms; ++power)
      previous[power] = (power == 0 ? 0 : (degree == 0 ? 1 : 2) * current[power - 1]) - previous[power];
    std::swap(previous, current);
  }
  return sum;
}

Value evaluate(const Polynomial& polynomial, Value x) {
  Value sum;
  for (const long double coefficient : std::views::reverse(polynomial)) {
    const Value term = scalar_like(x, static_cast<double>(coefficient));
    sum = sum ? elementwise(ScalarOp::MulAdd, {sum, x, term}) : term;
  }
  return sum;
}

/// The sum over k of `B(2k) * weight(2k) / z^(2k - 2)`.
Value bernoulli_series(Value z, double (*weight)(double)) {
  Polynomial series;
  for (const double number : kBernoulli)
    series.push_back(number * weight(2.0 * static_cast<double>(series.size() + 1)));
  return evaluate(series, 1 / (z * z));
}

/// Pi times the distance to the nearest integer, which is exact before the product.
Value reduced_angle(Value x) { return (x - elementwise(ScalarOp::Round, {x})) * pi; }

}  // namespace

Value erfc(Value x) {
  const Value real = to_real(x);
  const bool is_double = real.dtype() == DType::F64;
  // Beyond this the result underflows.
  const double last = is_double ? 27.5 : 10.25;
  // With t = 2 / (2 + a), erfc(a) is t * exp(-a * a) times a function of t that is nearly flat.
  const double half_width = (1 - (2 / (2 + last))) / 2;
  const Polynomial flat = interpolate(
      [&](long double u) {
        const long double t = 1 + ((u - 1) * half_width);
        const long double a = (2 / t) - 2;
        return std::erfc(a) * std::exp(a * a) / t;
      },
      is_double ? 26 : 10);
  const Value a = minimum(abs(real), last);
  const Value t = 2 / (2 + a);
  const Value square = a * a;
  const Value lost = elementwise(ScalarOp::MulAdd, {a, a, -square});
  const Value tail = exp(-square) * ((1 - lost) * t * evaluate(flat, (t - 1) * (1 / half_width) + 1));
  return cast(where(less(real, 0), 2 - tail, tail), x.dtype());
}

Value inverse_erf(Value x) {
  const Value real = to_real(x);
  const Value a = abs(real);
  // Winitzki's formula is within 0.2%, and each of Halley's steps triples the digits.
  constexpr double kFit = 0.147;
  const Value logarithm = -(log1p(-a) + log1p(a));
  const Value middle = 2 / (pi * kFit) - logarithm * 0.5;
  Value y = sqrt(sqrt(middle * middle + logarithm / kFit) - middle);
  // It cancels near 0, where the first term of the series is as good.
  y = where(less(a, 0.1), a * (0.5 / std::numbers::inv_sqrtpi), y);
  for (int step = 0; step < (real.dtype() == DType::F64 ? 3 : 2); ++step) {
    const Value excess = where(less(a, 0.5), erf(y) - a, (1 - a) - erfc(y));
    const Value newton = excess * exp(y * y) * (0.5 / std::numbers::inv_sqrtpi);
    y = y - newton / (1 + y * newton);
  }
  y = where(equal(a, 1), kInfinity, y);
  return cast(where(less(real, 0), -y, where(equal(a, 0), real, y)), x.dtype());
}

Value log_gamma(Value x) {
  const Value real = cast(x, DType::F64);
  const Value is_reflected = less_equal(real, scalar_like(real, 0));
  const Value a = where(is_reflected, 1 - real, real);
  const Value is_near = less(a, kShift);
  Value product = a;
  for (int step = 1; step < kShift; ++step) product = product * (a + step);
  const Value z = where(is_near, a + kShift, a);
  const Value stirling = (z - 0.5) * (log(z) - 1) + (0.5 * (std::log(2 * pi) - 1)) +
                         bernoulli_series(z, [](double n) { return 1 / (n * (n - 1)); }) / z;
  const Value direct =
      where(logical_or(equal(a, 1), equal(a, 2)), 0, stirling - log(where(is_near, product, 1)));
  const Value sine = abs(elementwise(ScalarOp::Sin, {reduced_angle(real)}));
  const Value result = where(is_reflected, std::log(pi) - log(sine) - direct, direct);
  return cast(where(equal(abs(real), kInfinity), kInfinity, result), x.dtype());
}

Value digamma(Value x) {
  const Value real = cast(x, DType::F64);
  const Value is_reflected = less_equal(real, scalar_like(real, 0));
  const Value a = where(is_reflected, 1 - real, real);
  const Value z = a + kShift;
  Value direct = log(z) - 0.5 / z - bernoulli_series(z, [](double n) { return 1 / n; }) / (z * z);
  for (int step = kShift - 1; step >= 0; --step) direct = direct - 1 / (a + step);
  const Value angle = reduced_angle(real);
  const Value reflected = where(equal(angle, 0), kNaN, direct - pi / elementwise(ScalarOp::Tan, {angle}));
  return cast(where(is_reflected, reflected, direct), x.dtype());
}

}  // namespace supple::ops
