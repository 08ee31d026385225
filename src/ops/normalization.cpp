#include "ops/normalization.h"

#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace supple::ops {
namespace {

/// `operand` with the dtype and shape of `like`.
Value matched(Value operand, Value like) { return broadcast_to(cast(operand, like.dtype()), like.shape()); }

/// `vector` with the dtype of `x`, once it is known to have an element for each channel.
Value channel_vector(Value vector, Value x) {
  const Message message = Message("a vector of shape ")
                          << vector.shape() << " does not suit the channels of " << x.shape();
  expect(vector.rank() == 1 && x.rank() >= 2, message);
  x.graph().facts().require_equal(vector.size(0), x.size(1), message);
  return cast(vector, x.dtype());
}

Value scale_channels(Value x, Value scale, Value bias) {
  const Value product = x * along_axis(channel_vector(scale, x), 1, x.rank());
  return product + along_axis(channel_vector(bias, x), 1, x.rank());
}

Value standardize(Value x, const Integers& axes, double epsilon) {
  const Moments statistics = moments(x, axes);
  return statistics.centred * statistics.inverse_deviation(epsilon);
}

}  // namespace

Value softmax(Value x, const Integers& axes) {
  // Subtracting each row's maximum keeps large inputs from overflowing.
  const Value wide = widen(x);
  const Value e = exp(wide - reduce_max(wide, axes));
  return cast(e * (1 / reduce_sum(e, axes)), x.dtype());
}

Value log_softmax(Value x, const Integers& axes) {
  const Value wide = widen(x);
  const Value shifted = wide - reduce_max(wide, axes);
  // The sum is 1 + rest. Where one class is nearly certain, its result is all in `rest`, which adding 1 would
  // round away. So that is summed apart, and what the addition loses corrects the logarithm.
  const Value is_greatest = equal(shifted, 0);
  const Value ties = reduce_sum(cast(is_greatest, wide.dtype()), axes) - 1;
  const Value rest = reduce_sum(where(is_greatest, 0, exp(shifted)), axes) + ties;
  const Value sum = 1 + rest;
  const Value lost = (rest - (sum - 1)) / sum;
  return cast(shifted - (log(sum) + lost), x.dtype());
}

Value hardmax(Value x, int64_t axis) {
  const Value position = positions(x.graph(), x.shape(), axis);
  // Unlike arg_extreme, this is defined on an empty axis.
  const Value wins = logical_or(equal(x, reduce_max(x, {axis})), is_nan(x));
  const Value first = reduce_min(where(wins, position, size_like(position, x.size(axis))), {axis});
  return cast(equal(position, first), x.dtype());
}

Value Moments::inverse_deviation(double epsilon) const { return 1 / sqrt(variance + epsilon); }

Moments moments(Value x, const Integers& axes) {
  const Value mean = reduce_mean(widen(x), axes);
  const Value centred = widen(x) - mean;
  return {mean, centred, reduce_mean(centred * centred, axes)};
}

Value layer_norm(Value x, const Integers& axes, Value scale, Value bias, double epsilon) {
  const Value standard = standardize(x, axes, epsilon);
  const Value product = standard * matched(scale, standard);
  return cast(bias ? product + matched(bias, product) : product, x.dtype());
}

Value rms_norm(Value x, const Integers& axes, Value scale, double epsilon) {
  const Value wide = widen(x);
  const Value unit = wide * (1 / sqrt(reduce_mean(wide * wide, axes) + epsilon));
  return cast(unit * matched(scale, unit), scale.dtype());
}

Value batch_norm(Value x, Value scale, Value bias, Value mean, Value variance, double epsilon) {
  const Value wide = widen(x);
  const Value deviation = sqrt(channel_vector(variance, wide) + epsilon);
  const Value factor = channel_vector(scale, wide) / deviation;
  const Value offset = channel_vector(mean, wide) * factor;
  return cast(scale_channels(wide, factor, channel_vector(bias, wide) - offset), x.dtype());
}

Value instance_norm(Value x, Value scale, Value bias, double epsilon) {
  return cast(scale_channels(standardize(x, axis_range(2, x.rank()), epsilon), scale, bias), x.dtype());
}

Value group_norm(Value x, int64_t groups, Value scale, Value bias, double epsilon) {
  expect_rank(x, "the input", 2);
  expect(groups > 0, "the number of groups must be positive");
  Shape grouped = x.shape();
  grouped[1] = floor_div(x.size(1), groups);
  x.graph().facts().require_equal(grouped[1] * groups, x.size(1),
                                  Message() << x.size(1) << " channels do not form " << groups << " groups");
  grouped.insert(grouped.begin() + 1, groups);
  const Value standard = standardize(reshape(x, grouped), axis_range(2, x.rank() + 1), epsilon);
  return cast(scale_channels(reshape(standard, x.shape()), scale, bias), x.dtype());
}

Value unit_norm(Value x, int64_t axis, double p) {
  const Value norm = reduce_norm(widen(x), {axis}, p);
  return cast(where(equal(norm, 0), 0, widen(x) / norm), x.dtype());
}

Value local_response_norm(Value x, int64_t size, double alpha, double beta, double bias) {
  expect_rank(x, "the input", 2);
  expect(size > 0, "the size must be positive");
  const Value wide = widen(x);
  const Integers ones(x.rank(), 1);
  primitives::WindowReduce neighbours(ScalarOp::Add, Shape(x.rank(), 1), ones, ones, Shape(x.rank(), 0),
                                      x.shape());
  neighbours.window[1] = size;
  neighbours.before[1] = (size - 1) / 2;
  const Value squares = x.graph().add(neighbours, {wide * wide});
  const Value base = bias + squares * (alpha / static_cast<double>(size));
  return cast(wide / power(base, scalar_like(base, beta)), x.dtype());
}

}  // namespace supple::ops
