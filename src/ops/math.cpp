#include "ops/math.h"

namespace supple::ops {
namespace {

/// Squares and multiplies. Only 0, 1 and -1 have powers past the 63rd that fit, and parity decides those.
Value integer_power(Value base, Value exponent) {
  constexpr int kBits = 6;
  const auto has_bit = [](Value x, int bit) {
    return cast(elementwise(ScalarOp::And, {x, scalar_like(x, 1 << bit)}), DType::Bool);
  };
  const Value low_bits = cast(minimum(exponent, (1 << kBits) - 1), DType::I32);
  const Value odd_factor = where(has_bit(exponent, 0), base, 1);
  Value result = odd_factor;
  Value square = base;
  for (int bit = 1; bit < kBits; ++bit) {
    square = square * square;
    result = result * where(has_bit(low_bits, bit), square, 1);
  }
  return where(less(exponent, 0), where(equal(abs(base), 1), odd_factor, 0), result);
}

}  // namespace

Value size_like(Value like, const Dim& size) {
  const std::optional<int64_t> known = like.graph().facts().simplify(size).constant();
  if (!known) return cast(sizes(like.graph(), {}, {size}), like.dtype());
  const Scalar value = convert(Scalar::of_integer(*known), DType::I64, like.dtype());
  return constant(like.graph(), Tensor::of(like.dtype(), {}, {value}));
}

Value scaled(Value x, double factor) {
  if (factor == 1) return x;
  return cast(to_real(x) * factor, x.dtype());
}

Value sign(Value x) {
  // Zeros and NaN stay as they are, but pass no gradient.
  const Value rest = is_float(x.dtype()) ? floor(x) : x;
  return where(greater(x, 0), 1, is_unsigned(x.dtype()) ? x : where(less(x, 0), -1, rest));
}

Value floor_mod(Value a, Value b) {
  const Value remainder = elementwise(ScalarOp::Rem, {a, b});
  if (is_unsigned(a.dtype())) return remainder;
  const Value negative = less(b, 0);
  const Value wrong_sign = where(negative, greater(remainder, 0), less(remainder, 0));
  const Value result = where(wrong_sign, remainder + b, remainder);
  if (!is_float(a.dtype())) return result;
  return where(equal(remainder, 0), where(negative, scalar_like(a, -0.0), 0.0), result);
}

Value power(Value base, Value exponent) {
  if (is_integer(base.dtype()) && is_integer(exponent.dtype())) return integer_power(base, exponent);
  const Value real = to_real(base);
  return cast(elementwise(ScalarOp::Pow, {real, cast(exponent, real.dtype())}), base.dtype());
}

Value bitcast(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  // A bool is stored as the byte 0 or 1.
  if (x.dtype() == DType::Bool) return bitcast(cast(x, DType::U8), dtype);
  if (dtype == DType::Bool) return cast(bitcast(x, DType::U8), dtype);
  return x.graph().add(primitives::Elementwise(ScalarOp::Bitcast, dtype), {x});
}

}  // namespace supple::ops
