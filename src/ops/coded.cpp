#include "ops/coded.h"

#include <cmath>
#include <limits>

#include "base/error.h"
#include "ops/bits.h"
#include "ops/math.h"

namespace supple::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// A float with a sign bit, subnormals, and a biased exponent above its fraction.
struct Format {
  int fraction_bits;
  int bias;
  /// The code of the greatest finite value.
  int greatest;
  /// The code of NaN, or 0 if there is none. Where it is the sign bit, there is no negative zero.
  int nan = 0;
  /// The code of infinity, or 0 if there is none.
  int infinity = 0;
};

Format format_of(DType dtype) {
  switch (dtype) {
    case DType::F8E4M3FN: return {3, 7, 0x7e, 0x7f};
    case DType::F8E4M3FNUZ: return {3, 8, 0x7f, 0x80};
    case DType::F8E5M2: return {2, 15, 0x7b, 0x7e, 0x7c};
    case DType::F8E5M2FNUZ: return {2, 16, 0x7f, 0x80};
    case DType::F6E2M3: return {3, 1, 0x1f};
    case DType::F6E3M2: return {2, 3, 0x1f};
    case DType::F4E2M1: return {1, 1, 0x7};
    default: SUPPLE_BUG("not a coded float with a sign");
  }
}

/// The layout of F32 or F64, and the signed integer of the same width.
struct Carrier {
  DType integer;
  int fraction_bits;
  int bias;
};
constexpr Carrier kSingle = {DType::I32, 23, 127};
constexpr Carrier kDouble = {DType::I64, 52, 1023};

/// F8E8M0 is a float32's exponent field alone.
constexpr int kPowerNaN = 255;

int sign_bit(DType dtype) { return 1 << (bit_count(dtype) - 1); }
bool is_signed_code(DType dtype) { return dtype == DType::I4 || dtype == DType::I2; }

/// The unused bits of a constant are zero. Those of a caller's array may be anything.
bool views_constant(Value x) {
  while (x->primitive->role() == Role::View && x->operands.size() == 1) x = x->operands[0];
  return x.as<primitives::Constant>() != nullptr;
}

Value decode_integer(Value x) {
  const int bits = bit_count(x.dtype());
  if (is_signed_code(x.dtype())) return shift_right(shift_left(bitcast(x, DType::I8), 8 - bits), 8 - bits);
  const Value byte = bitcast(x, DType::U8);
  return views_constant(x) ? byte : low_bits(byte, bits);
}

Value decode_power(Value code) {
  const Value normal = bitcast(shift_left(code, kSingle.fraction_bits), DType::F32);
  return where(equal(code, kPowerNaN), kNaN, where(equal(code, 0), std::ldexp(1, -kSingle.bias), normal));
}

Value decode_float(Value code, DType dtype) {
  const Format format = format_of(dtype);
  const int magnitude_bits = bit_count(dtype) - 1;
  const Value magnitude = low_bits(code, magnitude_bits);
  const Value rebased = magnitude + ((kSingle.bias - format.bias) << format.fraction_bits);
  const Value normal = bitcast(shift_left(rebased, kSingle.fraction_bits - format.fraction_bits), DType::F32);
  const Value subnormal = cast(magnitude, DType::F32) * std::ldexp(1, 1 - format.bias - format.fraction_bits);
  Value real = where(less(magnitude, 1 << format.fraction_bits), subnormal, normal);
  if (format.nan != 0) {
    const bool replaces_zero = format.nan == sign_bit(dtype);
    real = where(replaces_zero ? equal(code, format.nan) : greater(magnitude, format.greatest), kNaN, real);
  }
  if (format.infinity != 0) real = where(equal(magnitude, format.infinity), kInfinity, real);
  const Value sign = shift_left(shift_right(code, magnitude_bits), 31);
  return bitcast(bit_or(bitcast(real, DType::I32), sign), DType::F32);
}

Value encode_integer(Value x, DType dtype) {
  if (is_float(x.dtype())) {
    const IntegerRange range = range_of(dtype);
    const Value fits = logical_and(greater(x, range.least - 1), less(x, range.greatest + 1));
    x = cast(where(fits, x, 0), DType::I32);
  }
  return low_bits(cast(x, DType::U8), bit_count(dtype));
}

Value encode_power(Value x, const Encoding& encoding) {
  // Every float32 is a normal float64.
  const Value magnitude = abs(cast(x, DType::F64));
  Value bits = bitcast(magnitude, kDouble.integer);
  const double unit = std::ldexp(1, kDouble.fraction_bits);
  if (encoding.to_power == Encoding::Direction::Up) bits = bits + (unit - 1);
  if (encoding.to_power == Encoding::Direction::Nearest) bits = bits + (unit / 2);
  const Value exponent = shift_right(bits, kDouble.fraction_bits) - (kDouble.bias - kSingle.bias);
  Value invalid = is_nan(magnitude);
  if (!encoding.saturate) {
    invalid = logical_or(invalid, logical_or(less(magnitude, std::ldexp(1, -kSingle.bias)),
                                             greater(magnitude, std::ldexp(1, kSingle.bias))));
  }
  return where(invalid, kPowerNaN, minimum(maximum(exponent, 0), kPowerNaN - 1));
}

Value encode_float(Value x, DType dtype, bool saturate) {
  const Format format = format_of(dtype);
  // A float64 that passed through float32 could round twice.
  const Value real = to_real(x);
  const Carrier carrier = real.dtype() == DType::F64 ? kDouble : kSingle;
  const Value magnitude = abs(real);
  const Value bits = bitcast(magnitude, carrier.integer);
  const int dropped = carrier.fraction_bits - format.fraction_bits;
  const Value to_even = bit_field(bits, dropped, 1) + (std::ldexp(1, dropped - 1) - 1);
  const Value normal =
      shift_right(bits + to_even, dropped) - ((carrier.bias - format.bias) << format.fraction_bits);
  const Value units = magnitude * std::ldexp(1, format.bias + format.fraction_bits - 1);
  const Value subnormal = cast(elementwise(ScalarOp::Round, {units}), carrier.integer);
  Value code = where(less(magnitude, std::ldexp(1, 1 - format.bias)), subnormal, normal);

  // Infinity, or else NaN, is the code after the greatest finite value.
  code = minimum(code, saturate || format.nan == 0 ? format.greatest : format.greatest + 1);
  code = where(is_nan(real), format.nan, code);
  Value negative = less(bitcast(real, carrier.integer), 0);
  if (format.nan == sign_bit(dtype)) negative = logical_and(negative, greater(code, 0));
  return where(negative, bit_or(code, scalar_like(code, sign_bit(dtype))), code);
}

}  // namespace

IntegerRange range_of(DType dtype) {
  const double count = std::ldexp(1, bit_count(dtype));
  const double least = is_signed(dtype) || is_signed_code(dtype) ? -count / 2 : 0;
  return {least, least + count - 1};
}

Value decode(Value x) {
  if (is_coded_integer(x.dtype())) return decode_integer(x);
  const Value code = cast(bitcast(x, DType::U8), DType::I32);
  return x.dtype() == DType::F8E8M0 ? decode_power(code) : decode_float(code, x.dtype());
}

Value encode(Value x, DType dtype, const Encoding& encoding) {
  if (is_coded(x.dtype())) x = decode(x);
  if (is_coded_integer(dtype)) return bitcast(encode_integer(x, dtype), dtype);
  const Value code =
      dtype == DType::F8E8M0 ? encode_power(x, encoding) : encode_float(x, dtype, encoding.saturate);
  return bitcast(cast(code, DType::U8), dtype);
}

}  // namespace supple::ops
