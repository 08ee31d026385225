#include "ops/quantization.h"

#include "ops/coded.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace supple::ops {
namespace {

/// Products of sizes with a longer block could overflow.
constexpr int64_t kLongestBlock = int64_t{1} << 40;

Value round(Value x) { return elementwise(ScalarOp::Round, {x}); }

/// Rows go first, since threads can share them: a reduction to one value runs on one thread.
Value extreme(ScalarOp op, Value x) {
  if (x.rank() == 0) return x;
  return reshape(reduce(op, reduce(op, x, {-1}), axis_range(0, x.rank())), {});
}

/// Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits, at a fraction of the cost of a cast.
/// NaN gives the least code.
Value to_short_codes(Value quotient, Value zero, DType dtype) {
  constexpr double kRounder = 0x1.8p23;
  const IntegerRange range = range_of(dtype);
  const auto spread = [&](Value part) { return broadcast_to(part, quotient.shape()); };
  const Value shift = zero ? cast(zero, DType::F32) : scalar_like(quotient, 0);
  const Value least = spread(range.least - shift);
  const Value greatest = spread(range.greatest - shift);
  const Value above = where(less(least, quotient), quotient, least);
  const Value inside = where(less(above, greatest), above, greatest);
  return cast(bitcast(inside + kRounder, DType::I32) + spread(cast(shift, DType::I32)), dtype);
}

}  // namespace

Value centred(Value codes, Value zero, DType dtype) {
  const Value wide = cast(codes, dtype);
  return zero ? wide - broadcast_to(cast(zero, dtype), wide.shape()) : wide;
}

Value dequantize(const Quantized& x) {
  const Value steps = centred(x.codes, x.zero, DType::F32);
  return steps * broadcast_to(cast(x.scale, DType::F32), steps.shape());
}

Value to_codes(Value quotient, Value zero, DType dtype, bool saturate) {
  const bool integer = is_integer(dtype) || is_coded_integer(dtype);
  expect(integer || is_coded(dtype), "cannot quantise to " + std::string(long_name(dtype)));
  if (is_integer(dtype) && size_of(dtype) <= 2 && widen(quotient).dtype() == DType::F32)
    return to_short_codes(widen(quotient), zero, dtype);
  Value steps = integer ? round(widen(quotient)) : widen(quotient);
  if (zero) steps = steps + broadcast_to(cast(zero, steps.dtype()), steps.shape());
  if (!integer) return encode(steps, dtype, {saturate});
  const IntegerRange range = range_of(dtype);
  const Value clamped = minimum(maximum(steps, range.least), range.greatest);
  return cast(is_coded(dtype) ? cast(clamped, DType::I32) : clamped, dtype);
}

Quantized quantize_dynamically(Value x) {
  expect(x.dtype() == DType::F32, "the input must be float32, not " + std::string(long_name(x.dtype())));
  const Value least = minimum(extreme(ScalarOp::Min, x), 0);
  const Value greatest = maximum(extreme(ScalarOp::Max, x), 0);
  const Value scale = where(equal(least, greatest), 1, (greatest - least) / range_of(DType::U8).greatest);
  const Value zero = to_codes(-least / scale, {}, DType::U8);
  return {to_codes(x / scale, zero, DType::U8), scale, zero};
}

Value repeat_blocks(Value x, int64_t axis, int64_t block, const Dim& size) {
  expect(block > 0 && block <= kLongestBlock, "the size of a block must be from 1 to 2^40");
  axis = normalize_axis(axis, x.rank());
  const Dim blocks = x.size(axis);
  x.graph().facts().require_equal(
      blocks, ceil_div(size, block),
      Message() << size << " elements do not form " << blocks << " blocks of " << Dim(block));
  Shape shape = x.shape();
  if (blocks == 1) {
    shape[axis] = size;
    return broadcast_to(x, shape);
  }
  Shape spread = shape;
  spread.insert(spread.begin() + axis + 1, block);
  shape[axis] = blocks * block;
  return narrow(reshape(broadcast_to(unsqueeze(x, {axis + 1}), spread), shape), axis, 0, size);
}

}  // namespace supple::ops
