#pragma once

#include "onnx/source.h"

// Which of a model's initializers are there to be trained.
namespace supple::onnx {

struct Weight {
  std::string name;
  /// Whether it looks like a layer's own, and not like a constant or a setting of an operator.
  bool is_usual;
  /// Whether one tensor serves both as a layer's own and as a statistic of a batch norm.
  bool is_merged;
};

/// The dense float initializers of the outermost graph.
std::vector<Weight> find_weights(const Source& source);

/// PyTorch's older exporter keeps one of several equal parameters, and makes each other an Identity of it.
/// These are the names of those others, each with the initializer that it copies.
using Copies = std::map<std::string_view, const proto::Tensor*>;
Copies find_copies(const Source& source);

/// A running statistic of a batch norm in training mode.
struct Statistic {
  /// The initializer, and the value that should replace it after each step.
  std::string name;
  std::string next;
};
std::vector<Statistic> find_statistics(const Source& source);

}  // namespace supple::onnx
