#pragma once

#include "onnx/node_reader.h"

namespace supple::onnx {

/// The newest opset whose changes the operators follow.
constexpr int64_t kNewestOpset = 29;

/// How to import one operator.
struct Operator {
  /// With its domain first, unless it is standard: "com.microsoft.Gelu".
  std::string_view name;
  /// The oldest version of the standard operators in which `import` has the right meaning.
  int64_t since;
  /// Returns the first output.
  Value (*import)(NodeReader& node);
};

/// Null if there is none.
const Operator* find_operator(std::string_view domain, std::string_view name);
/// Every operator, in the order of their names.
std::vector<const Operator*> all_operators();

// The tables, one for each file in operators/.
std::span<const Operator> attention_operators();
std::span<const Operator> control_operators();
std::span<const Operator> elementwise_operators();
std::span<const Operator> experimental_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> kernel_operators();
std::span<const Operator> layer_operators();
std::span<const Operator> microsoft_attention_operators();
std::span<const Operator> microsoft_layer_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> quantized_operators();
std::span<const Operator> random_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> sampling_operators();
std::span<const Operator> selection_operators();
std::span<const Operator> sequence_operators();
std::span<const Operator> sequence_model_operators();
std::span<const Operator> signal_operators();
std::span<const Operator> source_operators();
std::span<const Operator> training_operators();
std::span<const Operator> window_operators();

}  // namespace supple::onnx
