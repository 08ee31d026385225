#include "ops/reductions.h"

#include <algorithm>
#include <limits>

#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/movement.h"

namespace supple::ops {

Value reduce(ScalarOp op, Value x, const Integers& axes) {
  Integers sorted = normalize_axes(axes, x.rank());
  std::erase_if(sorted, [&](int64_t axis) { return x.size(axis) == 1; });
  if (sorted.empty()) return x;
  std::ranges::sort(sorted);
  return cast(x.graph().add(primitives::Reduce(op, sorted), {widen(x)}), x.dtype());
}

Value reduce_mean(Value x, const Integers& axes) {
  Dim count = 1;
  for (const int64_t axis : axes) count = count * x.size(axis);
  // The sum of narrow integers need not fit where their mean does.
  const bool integer = is_integer(x.dtype());
  const Value wide = integer ? cast(x, is_signed(x.dtype()) ? DType::I64 : DType::U64) : widen(x);
  const Value sum = reduce_sum(wide, axes);
  return cast(sum / size_like(sum, integer ? max(count, 1) : count), x.dtype());
}

Value reduce_sum_of_squares(Value x, const Integers& axes) {
  return cast(reduce_sum(widen(x) * widen(x), axes), x.dtype());
}

Value reduce_norm(Value x, const Integers& axes, double p) {
  expect(p > 0, "the order of a norm must be positive");
  if (p == 1) return reduce_sum(abs(x), axes);
  const Value real = to_real(x);
  const Value sum =
      p == 2 ? reduce_sum_of_squares(real, axes) : reduce_sum(power(abs(real), scalar_like(real, p)), axes);
  const Value root = p == 2 ? sqrt(sum) : power(sum, scalar_like(sum, 1 / p));
  // The choice gives a vector of zeros a gradient of zeros, where the root's would be NaN.
  return cast(where(equal(sum, 0), 0, root), x.dtype());
}

Value reduce_log_sum(Value x, const Integers& axes) {
  return cast(log(reduce_sum(to_real(x), axes)), x.dtype());
}

Value reduce_log_sum_exp(Value x, const Integers& axes) {
  const Value real = to_real(x);
  const Value greatest = reduce_max(real, axes);
  // Subtracting an infinite maximum would turn an infinite result into NaN.
  const Value shift = where(less(abs(greatest), std::numeric_limits<double>::infinity()), greatest, 0);
  return cast(reduce_log_sum(exp(real - shift), axes) + shift, x.dtype());
}

Value arg_extreme(ScalarOp op, Value x, int64_t axis, Tie tie) {
  const Dim size = x.size(axis);
  x.graph().facts().require_at_most(1, size, "an empty axis has no least or greatest element");
  Value wins = equal(x, reduce(op, x, {axis}));
  if (is_float(x.dtype())) wins = logical_or(wins, is_nan(x));
  const Value position = positions(x.graph(), x.shape(), axis);
  if (tie == Tie::Last) return reduce_max(where(wins, position, 0), {axis});
  return reduce_min(where(wins, position, size_like(position, size)), {axis});
}

Value cumulative(ScalarOp op, Value x, int64_t axis, bool exclusive, bool reverse) {
  axis = normalize_axis(axis, x.rank());
  if (reverse) return flip(cumulative(op, flip(x, axis), axis, exclusive, false), axis);
  if (exclusive) {
    Shape before(x.rank(), 0);
    Shape after(x.rank(), 0);
    before[axis] = 1;
    after[axis] = -1;
    x = pad(x, before, after, scalar_like(x, op == ScalarOp::Mul ? 1 : 0));
  }
  return cast(x.graph().add(primitives::Scan(op, axis), {widen(x)}), x.dtype());
}

}  // namespace supple::ops
