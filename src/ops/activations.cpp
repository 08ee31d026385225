#include "ops/activations.h"

#include <numbers>

#include "ops/math.h"

namespace supple::ops {
namespace {

/// Applies `formula` to floats of at least 32 bits, and rounds once at the end.
template <typename Formula>
Value in_floats(Value x, Formula formula) {
  return cast(formula(to_real(x)), x.dtype());
}

}  // namespace

Value relu(Value x) { return maximum(x, 0); }

Value clip(Value x, Value low, Value high) {
  if (low) x = maximum(x, low);
  return high ? minimum(x, high) : x;
}

Value leaky_relu(Value x, Value slope) { return where(less(x, 0), x * broadcast_to(slope, x.shape()), x); }

Value thresholded_relu(Value x, double threshold) {
  return in_floats(x, [&](Value v) { return where(less_equal(v, scalar_like(v, threshold)), 0, v); });
}

Value shrink(Value x, double threshold, double bias) {
  return in_floats(x, [&](Value v) {
    const Value inside = where(is_nan(v), v, 0);
    return where(less(v, -threshold), v + bias, where(greater(v, threshold), v - bias, inside));
  });
}

Value elu(Value x, double alpha) {
  return in_floats(x, [&](Value v) { return where(less(v, 0), scaled(expm1(v), alpha), v); });
}

Value selu(Value x, double alpha, double gamma) {
  return in_floats(x, [&](Value v) { return elu(v, alpha) * gamma; });
}

Value celu(Value x, double alpha) {
  return in_floats(x, [&](Value v) { return where(less(v, 0), expm1(v / alpha) * alpha, v); });
}

Value sigmoid(Value x) {
  return in_floats(x, [](Value v) { return 1 / (1 + exp(-v)); });
}

Value hard_sigmoid(Value x, double slope, double offset) {
  return in_floats(x, [&](Value v) { return minimum(maximum(v * slope + offset, 0), 1); });
}

Value swish(Value x, double alpha) {
  return in_floats(x, [&](Value v) { return v * sigmoid(scaled(v, alpha)); });
}

Value hard_swish(Value x) {
  return in_floats(x, [](Value v) { return v * hard_sigmoid(v, 1.0 / 6, 0.5); });
}

Value softplus(Value x) {
  // log(1 + exp(v)), in a form that neither overflows nor rounds small results to zero.
  // Both choices fall on one side at 0, which keeps the gradient right there.
  return in_floats(x, [](Value v) {
    const Value is_negative = less(v, 0);
    return where(is_negative, 0, v) + log1p(exp(where(is_negative, v, -v)));
  });
}

Value softsign(Value x) {
  return in_floats(x, [](Value v) { return v / (1 + abs(v)); });
}

Value mish(Value x) {
  return in_floats(x, [](Value v) { return v * tanh(softplus(v)); });
}

Value gelu(Value x) {
  return in_floats(x, [](Value v) {
    const Value half = v * 0.5;
    return half * (1 + erf(v * (std::numbers::sqrt2 / 2)));
  });
}

Value gelu_tanh(Value x) {
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return in_floats(x, [](Value v) {
    const Value half = v * 0.5;
    return half * (1 + tanh((v + v * v * v * 0.044715) * kRootOfTwoOverPi));
  });
}

}  // namespace supple::ops
