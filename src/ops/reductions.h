#pragma once

#include "ops/basic.h"

// Reductions and scans. Reduced axes stay, with size 1, and 16-bit floats accumulate in float32.
namespace supple::ops {

/// Combines by Add, Mul, Min or Max. With no axes, it changes nothing.
Value reduce(ScalarOp op, Value x, const Integers& axes);
inline Value reduce_sum(Value x, const Integers& axes) { return reduce(ScalarOp::Add, x, axes); }
inline Value reduce_product(Value x, const Integers& axes) { return reduce(ScalarOp::Mul, x, axes); }
inline Value reduce_min(Value x, const Integers& axes) { return reduce(ScalarOp::Min, x, axes); }
inline Value reduce_max(Value x, const Integers& axes) { return reduce(ScalarOp::Max, x, axes); }

Value reduce_mean(Value x, const Integers& axes);
Value reduce_sum_of_squares(Value x, const Integers& axes);
/// The `p`-norm.
Value reduce_norm(Value x, const Integers& axes, double p);
Value reduce_log_sum(Value x, const Integers& axes);
Value reduce_log_sum_exp(Value x, const Integers& axes);

enum class Tie : std::uint8_t { First, Last };

/// The i64 position of the least (Min) or greatest (Max) element. NaN beats every number.
Value arg_extreme(ScalarOp op, Value x, int64_t axis, Tie tie);

/// The running sum (Add) or product (Mul). An `exclusive` one leaves out each element itself.
Value cumulative(ScalarOp op, Value x, int64_t axis, bool exclusive, bool reverse);

}  // namespace supple::ops
