#pragma once

#include <array>

#include "graph/graph.h"

namespace supple::training {

/// The formulas are PyTorch's. A compiled step depends only on `state_names` and on whether it clips.
struct Optimizer {
  enum class Kind : std::uint8_t { Sgd, Adam, AdamW };

  Kind kind = Kind::Adam;
  double rate = 1e-3;
  /// For Adam, the first beta.
  double momentum = 0.9;
  double second_beta = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  double dampening = 0;
  bool nesterov = false;

  /// "SGD", "Adam" or "AdamW".
  std::string_view name() const;
  /// What it keeps for each weight, by PyTorch's names.
  std::vector<std::string_view> state_names() const;
};

/// The numbers that one step takes at run time.
using Coefficients = std::array<double, 10>;

/// For the step after `steps` others. `most_norm` bounds the norm of all gradients together.
Coefficients coefficients_of(const Optimizer& optimizer, int64_t steps, double most_norm);

/// Builds the updates of one step.
class Updater {
 public:
  /// A gradient is a sum over `count` losses. `squares` is the sum of the squares of all those sums, or null
  /// if they are not clipped.
  Updater(const Optimizer& optimizer, Value coefficients, Value count, Value squares);

  /// The new state, and then the new weight.
  std::vector<Value> update(Value weight, Value sum, const std::vector<Value>& state) const;
  /// For a statistic, which is neither clipped nor a gradient.
  Value mean_of(Value sum) const;

 private:
  bool is_adam_;
  Value coefficients_;
  Value count_;
  /// What turns a sum into a gradient.
  Value scale_;
};

}  // namespace supple::training
