#include "ops/training.h"

#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/random.h"
#include "ops/reductions.h"

namespace supple::ops {
namespace {

Value total(Value x) { return reshape(reduce_sum(x, axis_range(0, x.rank())), {}); }

}  // namespace

Value negative_log_likelihood(Value log_probabilities, Value targets, Value weights,
                              std::optional<int64_t> ignored, LossReduction reduction) {
  expect_rank(log_probabilities, "the input", 2);
  expect(is_float(log_probabilities.dtype()) && is_integer(targets.dtype()),
         "the input must hold floats, and the targets integers");
  Facts& facts = targets.graph().facts();
  Shape shape = log_probabilities.shape();
  shape.erase(shape.begin() + 1);
  require_same_shape(targets.shape(), shape, facts);
  if (weights) require_same_shape(weights.shape(), {log_probabilities.size(1)}, facts);

  const Value stated = cast(targets, DType::I64);
  const Value is_ignored = ignored ? equal(stated, size_like(stated, *ignored))
                                   : broadcast_to(scalar(stated.graph(), 0, DType::Bool), shape);
  const Value classes = where(is_ignored, 0, stated);
  const Value picked = widen(squeeze(gather_elements(log_probabilities, unsqueeze(classes, {1}), 1), {1}));
  const Value weight = weights ? widen(gather(weights, classes, 0)) : scalar_like(picked, 1);
  Value loss = where(is_ignored, 0, -picked * weight);
  if (reduction != LossReduction::None) loss = total(loss);
  if (reduction == LossReduction::WeightedMean) loss = loss / total(where(is_ignored, 0, weight));
  return cast(loss, log_probabilities.dtype());
}

Dropped dropout(Value x, Value ratio, Value key) {
  const Value wide = x.dtype() == DType::F64 ? x : cast(x, DType::F32);
  const Value share = cast(reshape(ratio, {}), wide.dtype());
  const Value mask = logical_not(random_truth(key, broadcast_to(share, x.shape())));
  return {cast(wide * where(mask, 1 / (1 - share), 0), x.dtype()), mask};
}

std::vector<Value> adagrad_step(const Descent& descent, double decay, double epsilon) {
  const Value rate = descent.rate / (1 + descent.steps * decay);
  const Value squares = descent.state[0] + descent.gradient * descent.gradient;
  return {descent.weight - rate * descent.gradient / (sqrt(squares) + epsilon), squares};
}

std::vector<Value> adam_step(const Descent& descent, double alpha, double beta, double epsilon) {
  const auto correction = [&](double decay) {
    return 1 - power(scalar_like(descent.steps, decay), descent.steps);
  };
  const Value corrected = descent.rate * sqrt(correction(beta)) / correction(alpha);
  const Value rate = where(greater(descent.steps, 0), corrected, descent.rate);
  const Value mean = descent.state[0] * alpha + descent.gradient * (1 - alpha);
  const Value squares = descent.state[1] * beta + descent.gradient * descent.gradient * (1 - beta);
  return {descent.weight - rate * mean / (sqrt(squares) + epsilon), mean, squares};
}

std::vector<Value> momentum_step(const Descent& descent, double alpha, double beta, bool nesterov) {
  const Value share = where(greater(descent.steps, 0), scalar_like(descent.steps, beta), 1);
  const Value velocity = descent.state[0] * alpha + descent.gradient * share;
  const Value direction = nesterov ? descent.gradient + velocity * alpha : velocity;
  return {descent.weight - descent.rate * direction, velocity};
}

}  // namespace supple::ops
