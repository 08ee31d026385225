#include "ops/stateful.h"

#include <limits>

#include "ops/control.h"
#include "ops/data_checks.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace supple::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The part of a value from outside a loop that belongs to one step.
Value at_step(Region& region, Value x, int64_t axis, const Dim& number) {
  return squeeze(narrow(region.capture(x), axis, number, 1), {axis});
}

}  // namespace

LinearAttentionResult linear_attention(const LinearAttention& operands, bool keeps_states) {
  const Value kept = operands.decay ? exp(operands.decay) : Value();
  const auto step = [&](Region& region, const Dim& number, const std::vector<Value>& carried) {
    const auto now = [&](Value x) { return at_step(region, x, 1, number); };
    const Value key = unsqueeze(now(operands.key), {3});
    Value state = kept ? carried[0] * unsqueeze(now(kept), {3}) : carried[0];
    Value change = unsqueeze(now(operands.value), {2});
    if (operands.rate) {
      const Value error = change - reduce_sum(state * key, {2});
      change = error * unsqueeze(now(operands.rate), {3});
    }
    state = state + key * change;
    Step next = {{state}, {matmul(now(operands.query), state)}};
    if (keeps_states) next.stacked.push_back(state);
    return next;
  };
  const std::vector<Value> results =
      repeat(operands.key.graph(), operands.key.size(1), {operands.state}, step);
  return {move_axis(results[1], 0, 1), results[0], keeps_states ? move_axis(results[2], 0, 1) : Value()};
}

Value convolve_channels(Value x, Value weight, int64_t dilation) {
  // A short window is a sum of shifted views, which fuses into one pass along time.
  constexpr int64_t kMostShifts = 16;
  const Dim taps = weight.size(1);
  const Dim length = x.size(2) - (taps - 1) * dilation;
  if (taps.is_constant() && taps.constant_term() <= kMostShifts) {
    Value sum;
    for (int64_t tap = 0; tap < taps.constant_term(); ++tap) {
      const Value shifted = narrow(x, 2, tap * dilation, length);
      const Value term = shifted * narrow(weight, 1, tap, 1);
      sum = sum ? sum + term : term;
    }
    return sum;
  }
  const Value offsets = unsqueeze(iota(x.graph(), taps), {1});
  const Value starts = offsets * size_like(offsets, dilation);
  const Value windows = gather(x, starts + iota(x.graph(), length), 2);
  return squeeze(reduce_sum(windows * unsqueeze(weight, {2}), {2}), {2});
}

Value write_cache(Value cache, Value update, Value starts, int64_t axis, bool wraps) {
  Graph& graph = cache.graph();
  const Dim size = cache.size(axis);
  const Dim count = update.size(axis);
  Shape shape = cache.shape();
  shape[axis] = count;
  require_same_shape(update.shape(), shape, graph.facts());
  require_same_shape(starts.shape(), {shape[0]}, graph.facts());
  graph.facts().require_at_most(count, size,
                                Message("a cache of length ") << size << " cannot take " << count);
  shape.resize(axis + 1);
  const Value period = size_like(starts, max(size, 1));
  if (wraps) {
    starts = floor_mod(starts, period);
  } else {
    require_between(starts, 0, size - count, Message("each write index must be from 0 to ") << size - count);
  }
  const Value first = along_axis(starts, 0, static_cast<int>(shape.size()));
  const Value places = first + positions(graph, shape, axis);
  std::vector<Value> operands = {cache, update};
  for (int64_t other = 0; other < axis; ++other)
    operands.push_back(broadcast_to(positions(graph, shape, other), shape));
  operands.push_back(broadcast_to(wraps ? floor_mod(places, period) : places, shape));
  return graph.add(primitives::Scatter(0, std::nullopt), operands);
}

Value cumulative_log_sum_exp(Value x, int64_t axis) {
  // Each prefix is summed relative to its own maximum, so the sum shrinks whenever that grows. Only that
  // recurrence is in the loop, and in float64 its error stays negligible at any length.
  const Value terms = move_axis(widen(x), axis, 0);
  const Value greatest = cumulative(ScalarOp::Max, terms, 0, false, false);
  Shape before(terms.rank(), 0);
  Shape after = before;
  before[0] = 1;
  after[0] = -1;
  const Value earlier = pad(greatest, before, after, scalar_like(terms, -kInfinity));
  const Value is_finite = less(abs(greatest), kInfinity);
  const Value kept = 1 + cast(where(is_finite, expm1(earlier - greatest), 0), DType::F64);
  const Value added = cast(where(is_finite, exp(terms - greatest), 0), DType::F64);
  const auto step = [&](Region& region, const Dim& number, const std::vector<Value>& carried) {
    const Value rescaled = carried[0] * at_step(region, kept, 0, number);
    const Value sum = rescaled + at_step(region, added, 0, number);
    return Step{{sum}, {sum}};
  };
  const Shape shape = terms.shape();
  const Value zeros = broadcast_to(scalar_like(added, 0), {shape.begin() + 1, shape.end()});
  const Value sums = repeat(x.graph(), shape[0], {zeros}, step)[1];
  const Value result = where(is_finite, greatest + log1p(cast(sums - 1, terms.dtype())), greatest);
  return cast(move_axis(result, 0, axis), x.dtype());
}

}  // namespace supple::ops
