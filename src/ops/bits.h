#pragma once

#include <cmath>

#include "ops/basic.h"

// Fields of bits in integer tensors. Bit 0 is the least significant.
namespace supple::ops {

inline Value bit_or(Value a, Value b) { return elementwise(ScalarOp::Or, {a, b}); }
inline Value shift_left(Value x, Value count) { return elementwise(ScalarOp::ShiftLeft, {x, count}); }
inline Value shift_right(Value x, Value count) { return elementwise(ScalarOp::ShiftRight, {x, count}); }
inline Value shift_left(Value x, int count) { return shift_left(x, scalar_like(x, count)); }
inline Value shift_right(Value x, int count) { return shift_right(x, scalar_like(x, count)); }

/// `count` is at most 32.
inline Value low_bits(Value x, int count) {
  return elementwise(ScalarOp::And, {x, scalar_like(x, std::ldexp(1, count) - 1)});
}
inline Value bit_field(Value x, int first, int count) { return low_bits(shift_right(x, first), count); }

}  // namespace supple::ops
