#pragma once

#include "onnx/node_reader.h"

namespace supple::onnx {

/// The newest opset whose changes the operators follow.
constexpr int64_t kNewestOpset = 29;

/// How to import one standard operator.
struct Operator {
  std::string_view name;
  /// The oldest opset in which `import` has the right meaning.
  int64_t since;
  /// Returns the first output.
  Value (*import)(NodeReader& node);
};

/// Null if there is none.
const Operator* find_operator(std::string_view name);

// The tables, one for each file in operators/.
std::span<const Operator> attention_operators();
std::span<const Operator> elementwise_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> layer_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> source_operators();
std::span<const Operator> window_operators();

}  // namespace supple::onnx
