#include "base/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace supple {
namespace {

struct DTypeInfo {
  std::string_view short_name;
  std::string_view long_name;
  int bits;
};

constexpr std::array<DTypeInfo, kDTypeCount> kDTypes = {{
    {"bool", "bool", 8},
    {"i8", "int8", 8},
    {"i16", "int16", 16},
    {"i32", "int32", 32},
    {"i64", "int64", 64},
    {"u8", "uint8", 8},
    {"u16", "uint16", 16},
    {"u32", "uint32", 32},
    {"u64", "uint64", 64},
    {"f16", "float16", 16},
    {"bf16", "bfloat16", 16},
    {"f32", "float32", 32},
    {"f64", "float64", 64},
    {"i4", "int4", 4},
    {"u4", "uint4", 4},
    {"i2", "int2", 2},
    {"u2", "uint2", 2},
    {"f8e4m3fn", "float8_e4m3fn", 8},
    {"f8e4m3fnuz", "float8_e4m3fnuz", 8},
    {"f8e5m2", "float8_e5m2", 8},
    {"f8e5m2fnuz", "float8_e5m2fnuz", 8},
    {"f8e8m0", "float8_e8m0fnu", 8},
    {"f6e2m3", "float6_e2m3fn", 6},
    {"f6e3m2", "float6_e3m2fn", 6},
    {"f4e2m1", "float4_e2m1fn", 4},
}};

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Rounds to nearest even in a binary format with `digits` significant bits and the given largest exponent.
double round_to_format(double value, int digits, int max_exponent) {
  if (!std::isfinite(value) || value == 0) return value;
  const int unit = std::max(std::ilogb(value), 1 - max_exponent) - (digits - 1);
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -unit)), unit);
  return std::abs(rounded) >= std::ldexp(2.0, max_exponent) ? std::copysign(kInfinity, value) : rounded;
}

double decode_f16(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  double magnitude = std::ldexp(exponent == 0 ? fraction : fraction + 1024, std::max(exponent, 1) - 25);
  if (exponent == 31) magnitude = fraction == 0 ? kInfinity : std::numeric_limits<double>::quiet_NaN();
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

/// `value` must be exact in float16.
std::uint16_t encode_f16(double value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7e00 : 0x7c00);
  const int exponent = std::max(std::ilogb(value), -14);
  return sign | (((exponent + 14) << 10) + static_cast<int>(std::ldexp(std::abs(value), 10 - exponent)));
}

template <typename Integer>
std::int64_t saturate(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  if (value >= static_cast<double>(Limits::max())) return static_cast<std::int64_t>(Limits::max());
  return static_cast<std::int64_t>(static_cast<Integer>(value));
}

template <typename T>
T load(const std::byte* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <typename T>
void store(std::byte* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

}  // namespace

std::string_view short_name(DType dtype) { return kDTypes.at(static_cast<size_t>(dtype)).short_name; }
std::string_view long_name(DType dtype) { return kDTypes.at(static_cast<size_t>(dtype)).long_name; }
int bit_count(DType dtype) { return kDTypes.at(static_cast<size_t>(dtype)).bits; }
int size_of(DType dtype) { return (bit_count(dtype) + 7) / 8; }

std::optional<DType> parse_dtype(std::string_view name) {
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (kDTypes[i].short_name == name || kDTypes[i].long_name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

Scalar narrow(Scalar value, DType dtype) {
  switch (dtype) {
    case DType::Bool: return Scalar::of_integer(value.integer & 1);
    case DType::F16: return Scalar::of_real(round_to_format(value.real, 11, 15));
    case DType::BF16: return Scalar::of_real(round_to_format(value.real, 8, 127));
    case DType::F32: return Scalar::of_real(static_cast<float>(value.real));
    case DType::F64: return value;
    default: break;
  }
  const int unused = 64 - (8 * size_of(dtype));
  const std::uint64_t high = static_cast<std::uint64_t>(value.integer) << unused;
  return Scalar::of_integer(is_signed(dtype) ? static_cast<std::int64_t>(high) >> unused
                                             : static_cast<std::int64_t>(high >> unused));
}

Scalar convert(Scalar value, DType from, DType to) {
  if (to == DType::Bool)
    return Scalar::of_integer(
        static_cast<std::int64_t>(is_float(from) ? value.real != 0 : value.integer != 0));
  if (is_float(from) == is_float(to)) return narrow(value, to);
  if (is_float(to)) {
    // One rounding only: a 64-bit integer that passed through a double could round twice.
    const auto rounded = [&](auto integer) {
      return to == DType::F32 ? static_cast<double>(static_cast<float>(integer))
                              : static_cast<double>(integer);
    };
    const double real =
        from == DType::U64 ? rounded(static_cast<std::uint64_t>(value.integer)) : rounded(value.integer);
    return narrow(Scalar::of_real(real), to);
  }
  if (to == DType::U64) return Scalar::of_integer(saturate<std::uint64_t>(value.real));
  const bool wide = to == DType::I64 || to == DType::U32;
  return narrow(
      Scalar::of_integer(wide ? saturate<std::int64_t>(value.real) : saturate<std::int32_t>(value.real)), to);
}

Scalar lowest(DType dtype) {
  if (is_float(dtype)) return Scalar::of_real(-kInfinity);
  return Scalar::of_integer(is_signed(dtype) ? ~highest(dtype).integer : 0);
}

Scalar highest(DType dtype) {
  if (is_float(dtype)) return Scalar::of_real(kInfinity);
  if (!is_signed(dtype)) return narrow(Scalar::of_integer(-1), dtype);
  return Scalar::of_integer(std::numeric_limits<std::int64_t>::max() >> (64 - (8 * size_of(dtype))));
}

Scalar load_scalar(const std::byte* address, DType dtype) {
  switch (dtype) {
    case DType::Bool: return Scalar::of_integer(load<std::uint8_t>(address) != 0 ? 1 : 0);
    case DType::F16: return Scalar::of_real(decode_f16(load<std::uint16_t>(address)));
    case DType::BF16:
      return Scalar::of_real(std::bit_cast<float>(std::uint32_t{load<std::uint16_t>(address)} << 16));
    case DType::F32: return Scalar::of_real(load<float>(address));
    case DType::F64: return Scalar::of_real(load<double>(address));
    default: break;
  }
  std::int64_t bits = 0;  // Every host is little-endian.
  std::memcpy(&bits, address, size_of(dtype));
  return narrow(Scalar::of_integer(bits), dtype);
}

void store_scalar(std::byte* address, DType dtype, Scalar value) {
  value = narrow(value, dtype);
  switch (dtype) {
    case DType::F16: store(address, encode_f16(value.real)); break;
    case DType::BF16:
      store<std::uint16_t>(address, std::bit_cast<std::uint32_t>(static_cast<float>(value.real)) >> 16);
      break;
    case DType::F32: store(address, static_cast<float>(value.real)); break;
    case DType::F64: store(address, value.real); break;
    default: std::memcpy(address, &value.integer, size_of(dtype));
  }
}

}  // namespace supple
