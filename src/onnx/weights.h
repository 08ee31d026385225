#pragma once

#include "onnx/source.h"

// Which of a model's initializers are there to be trained.
namespace supple::onnx {

struct Weight {
  std::string name;
  /// Whether it looks like a layer's own, and not like a constant or a setting of an operator.
  bool is_usual;
};

/// The dense float initializers of the outermost graph, but for the statistics of batch norms.
std::vector<Weight> find_weights(const Source& source);

/// A running statistic of a batch norm in training mode.
struct Statistic {
  /// The initializer, and the value that should replace it after each step.
  std::string name;
  std::string next;
};
std::vector<Statistic> find_statistics(const Source& source);

}  // namespace supple::onnx
