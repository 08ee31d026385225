#pragma once

#include "graph/graph.h"

namespace supple::training {

struct Loss {
  enum class Kind : std::uint8_t {
    SquaredError,
    CrossEntropy,
    Kernel,
    /// The model computes its own.
    Output,
  };

  Kind kind = Kind::SquaredError;
  /// The output that it judges. By default, the first.
  std::optional<std::string> output = {};
  /// Its inputs take the outputs of their names; if none does, its first takes `output`. The rest are labels.
  std::string kernel = {};

  // For the cross-entropy.
  /// By default 1; or the last, if that has a fixed size and axis 1 does not.
  std::optional<int64_t> class_axis = {};
  int64_t ignored_label = -100;
  double smoothing = 0;
  /// Whether the labels are a probability for each class, and not the number of one.
  bool takes_probabilities = false;

  /// Text that differs whenever it does.
  std::string describe() const;
};

/// Float scalars that can be summed over the parts of a batch. The mean loss is `sum / count`.
struct LossTotals {
  Value sum;
  Value count;
  /// How many labels name no class.
  Value strays;
};

/// Adds the labels as inputs, and the loss of these outputs. Throws InputError if it does not suit them.
LossTotals add_loss(const Loss& loss, const std::vector<Output>& outputs);

}  // namespace supple::training
