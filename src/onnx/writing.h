#pragma once

#include "abi/artifact.h"
#include "onnx/weights.h"

// A model with a few changes. All else stays byte for byte as it was.
namespace supple::onnx {

/// Some nodes of the outermost graph, with the inputs and initializers that they read.
struct Part {
  std::set<const proto::Node*> nodes;
  /// The values that they took from other nodes.
  std::vector<TensorSpec> inputs = {};
  std::vector<TensorSpec> outputs = {};
  std::vector<std::string_view> untyped_outputs = {};
  /// Whether the inputs that nothing reads stay too.
  bool keeps_inputs = false;
};

struct Changes {
  /// Dense tensors of the initializers' own types and shapes, by name. An empty one leaves the data out.
  std::map<std::string, Tensor, std::less<>> weights = {};
  /// Each becomes an initializer of its own, in place of its node.
  Copies untied = {};
  /// Whether dropout and batch norms leave their training mode.
  bool ends_training = false;
  /// With this, the rest of the graph is left out.
  std::optional<Part> part = {};
};

/// The new model in memory of its own, with its external data.
Source changed(const Source& source, const Changes& changes);

/// The largest model that protobuf reads.
constexpr size_t kLargestModel = INT32_MAX;

/// Writes the new model, whole or not at all, as one file. If that would be larger than `most_bytes`, the
/// weights go into a file beside it, which is named after its contents. Throws InputError.
void write_model(const Source& source, const Changes& changes, const std::filesystem::path& path,
                 size_t most_bytes = kLargestModel);

}  // namespace supple::onnx
