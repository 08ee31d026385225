#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace supple {

/// The type of a tensor's elements. The numbers cross the ABI: only append.
enum class DType : std::uint8_t {
  Bool,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
  F64,
  // The coded types.
  I4,
  U4,
  I2,
  U2,
  F8E4M3FN,
  F8E4M3FNUZ,
  F8E5M2,
  F8E5M2FNUZ,
  F8E8M0,
  F6E2M3,
  F6E3M2,
  F4E2M1,
};
constexpr int kDTypeCount = static_cast<int>(DType::F4E2M1) + 1;

/// The name in IR text: "f32".
std::string_view short_name(DType dtype);
/// The name that users know from NumPy: "float32".
std::string_view long_name(DType dtype);
/// Accepts either name.
std::optional<DType> parse_dtype(std::string_view name);

/// Bytes in one element. A bool takes one.
int size_of(DType dtype);
/// The bits of an element that count.
int bit_count(DType dtype);

/// A coded type keeps each element in the low bits of a byte of its own, as NumPy does. Kernels only move and
/// select its codes, or bitcast them to bytes: it is neither a float nor an integer, and `ops::cast` decodes
/// it.
constexpr bool is_coded(DType dtype) { return dtype >= DType::I4; }
constexpr bool is_float(DType dtype) { return dtype >= DType::F16 && dtype <= DType::F64; }
constexpr bool is_half(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }
constexpr bool is_signed(DType dtype) { return dtype >= DType::I8 && dtype <= DType::I64; }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::U8 && dtype <= DType::U64; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }

/// One value of any dtype. Floats use `real`; the rest use `integer`, which holds a u64 as its bits.
union Scalar {
  double real;
  std::int64_t integer;

  static Scalar of_real(double value) { return {.real = value}; }
  static Scalar of_integer(std::int64_t value) { return {.integer = value}; }
};

/// Rounds a float to `dtype`, or wraps an integer into it.
Scalar narrow(Scalar value, DType dtype);

/// A cast. A float becomes an integer by truncation: NaN gives 0, and a value out of range saturates at 32
/// bits (64 for u32 and the 64-bit types) before it wraps into a narrower type.
Scalar convert(Scalar value, DType from, DType to);

/// The least and greatest values of a dtype; infinities for floats.
Scalar lowest(DType dtype);
Scalar highest(DType dtype);

/// Reads or writes one element, at any alignment.
Scalar load_scalar(const std::byte* address, DType dtype);
void store_scalar(std::byte* address, DType dtype, Scalar value);

}  // namespace supple
