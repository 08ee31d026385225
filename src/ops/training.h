#pragma once

#include "ops/basic.h"

// Losses, dropout and the steps of optimisers.
namespace supple::ops {

enum class LossReduction : std::uint8_t { None, Sum, WeightedMean };

/// Classes are axis 1 of `log_probabilities`, which `targets` lack. `weights` has an element for each class,
/// or is null. Targets that equal `ignored` have no loss and no weight.
Value negative_log_likelihood(Value log_probabilities, Value targets, Value weights,
                              std::optional<int64_t> ignored, LossReduction reduction);

/// The result of dropout, and which elements it kept.
struct Dropped {
  Value result;
  Value mask;
};
/// Zeros each element with the scalar probability `ratio`, and scales the rest to keep the mean.
Dropped dropout(Value x, Value ratio, Value key);

/// What an optimiser's step takes besides its own settings.
struct Descent {
  /// The learning rate and the number of steps so far, as scalars of the weight's dtype.
  Value rate;
  Value steps;
  Value weight;
  Value gradient;
  /// The optimiser's running sums or averages.
  std::vector<Value> state;
};

// Each returns the new weight, and then the new state.

std::vector<Value> adagrad_step(const Descent& descent, double decay, double epsilon);
std::vector<Value> adam_step(const Descent& descent, double alpha, double beta, double epsilon);
std::vector<Value> momentum_step(const Descent& descent, double alpha, double beta, bool nesterov);

}  // namespace supple::ops
