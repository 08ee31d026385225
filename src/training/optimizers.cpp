#include "training/optimizers.h"

#include <cmath>

#include "gradient/differentiate.h"
#include "ops/math.h"

namespace supple::training {
namespace {

/// The positions among the coefficients.
enum Coefficient : std::uint8_t {
  MostNorm,
  /// How much of a weight is added to its gradient, and how much of it stays.
  Penalty,
  Kept,
  /// The shares of the old and the new in the running average of the gradient,
  OldMean,
  NewMean,
  /// and in Adam's of its square.
  OldSquare,
  NewSquare,
  Epsilon,
  /// How far a weight moves for the average, and in SGD for the gradient itself.
  ByMean,
  ByGradient,
};

Value pick(Value coefficients, Coefficient position, Value like) {
  return ops::cast(ops::reshape(ops::narrow(coefficients, 0, position, 1), {}), like.dtype());
}

/// An average that gets no more gradient would decay to a subnormal and stay one, which is slow on many CPUs.
Value flushed(Value x) {
  return ops::where(ops::less(ops::abs(x), x.dtype() == DType::F32 ? 1e-34 : 1e-300), 0, x);
}

}  // namespace

std::string_view Optimizer::name() const {
  constexpr auto kNames = std::to_array<std::string_view>({"SGD", "Adam", "AdamW"});
  return kNames.at(static_cast<size_t>(kind));
}

std::vector<std::string_view> Optimizer::state_names() const {
  if (kind != Kind::Sgd) return {"exp_avg", "exp_avg_sq"};
  return momentum != 0 ? std::vector<std::string_view>{"momentum_buffer"} : std::vector<std::string_view>();
}

Coefficients coefficients_of(const Optimizer& optimizer, int64_t steps, double most_norm) {
  const auto& [kind, rate, momentum, second_beta, epsilon, weight_decay, dampening, nesterov] = optimizer;
  const bool decouples = kind == Optimizer::Kind::AdamW;
  Coefficients numbers = {};
  numbers[MostNorm] = most_norm;
  numbers[Penalty] = decouples ? 0 : weight_decay;
  numbers[Kept] = decouples ? 1 - (rate * weight_decay) : 1;
  numbers[OldMean] = momentum;
  if (kind == Optimizer::Kind::Sgd) {
    numbers[NewMean] = steps == 0 ? 1 : 1 - dampening;
    numbers[ByMean] = nesterov ? rate * momentum : rate;
    numbers[ByGradient] = nesterov || momentum == 0 ? rate : 0;
    return numbers;
  }
  const auto unbiased = [&](double beta) { return 1 - std::pow(beta, static_cast<double>(steps + 1)); };
  numbers[NewMean] = 1 - momentum;
  numbers[OldSquare] = second_beta;
  numbers[NewSquare] = 1 - second_beta;
  numbers[Epsilon] = epsilon * std::sqrt(unbiased(second_beta));
  numbers[ByMean] = rate * std::sqrt(unbiased(second_beta)) / unbiased(momentum);
  return numbers;
}

Updater::Updater(const Optimizer& optimizer, Value coefficients, Value count, Value squares)
    : is_adam_(optimizer.kind != Optimizer::Kind::Sgd),
      coefficients_(coefficients),
      count_(count),
      scale_(1 / count) {
  if (!squares) return;
  const Value norm = ops::sqrt(ops::cast(squares, count.dtype())) * scale_;
  scale_ = scale_ * ops::minimum(pick(coefficients, MostNorm, count) / (norm + 1e-6), 1);
}

Value Updater::mean_of(Value sum) const { return sum / ops::cast(count_, sum.dtype()); }

std::vector<Value> Updater::update(Value weight, Value sum, const std::vector<Value>& state) const {
  const auto number = [&](Coefficient position) { return pick(coefficients_, position, weight); };
  // Each use computes it for itself, so that it is never stored.
  const auto gradient = [&] {
    return gradient::distinct_copy(sum) * ops::cast(scale_, sum.dtype()) +
           gradient::distinct_copy(weight) * number(Penalty);
  };
  if (state.empty()) return {weight - gradient() * number(ByGradient)};
  const Value mean = flushed(state[0] * number(OldMean) + gradient() * number(NewMean));
  if (!is_adam_) return {mean, weight - (mean * number(ByMean) + gradient() * number(ByGradient))};
  const Value root = gradient();
  const Value square = flushed(state[1] * number(OldSquare) + root * number(NewSquare) * root);
  return {mean, square,
          weight * number(Kept) - mean * number(ByMean) / (ops::sqrt(square) + number(Epsilon))};
}

}  // namespace supple::training
