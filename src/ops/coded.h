#pragma once

#include "ops/basic.h"

// Conversions of the coded types, spelt with integer and float primitives. `cast` calls them.
namespace supple::ops {

/// Whether a coded type holds integers.
constexpr bool is_coded_integer(DType dtype) { return dtype >= DType::I4 && dtype <= DType::U2; }

struct IntegerRange {
  double least;
  double greatest;
};

/// The values of an integer type, which may be coded.
IntegerRange range_of(DType dtype);

/// What becomes of a value that a coded float cannot hold.
struct Encoding {
  enum class Direction : std::uint8_t { Up, Down, Nearest };

  /// One out of range takes the nearest finite value, and not infinity or NaN.
  bool saturate = true;
  /// How F8E8M0 picks a power of two. The other formats round to nearest even.
  Direction to_power = Direction::Up;
};

/// The exact values of a coded tensor, as U8, I8 or F32.
Value decode(Value x);
/// A cast of any tensor to a coded type. An integer keeps its low bits. A float is truncated on its way to a
/// coded integer, and gives 0 if that is out of range. NaN gives 0 in a format that has none.
Value encode(Value x, DType dtype, const Encoding& encoding = {});

}  // namespace supple::ops
