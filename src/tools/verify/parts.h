#pragma once

#include "onnx/writing.h"
#include "tools/verify/subject.h"

namespace supple::verification {

/// A node of the user's model.
struct Culprit {
  const onnx::proto::Node* node;
  /// The node of the outermost graph that is it, or holds it.
  const onnx::proto::Node* outermost;
};

/// The node behind the source of a primitive, or several if they share a name. A node of a function stands
/// for the call.
std::vector<Culprit> find_culprits(const onnx::Source& source, std::string_view described);

/// Some of a model's nodes as a model, and a call to it.
struct Excerpt {
  onnx::Changes changes;
  Options options;
  /// The nodes that do its work, in order. The others make constants and shapes for those.
  std::vector<const onnx::proto::Node*> nodes;
};

/// Cuts excerpts out of a model, for one call.
class Cutter {
 public:
  /// `options.request` must give every input. Both must outlive it.
  Cutter(const onnx::Source& source, const Options& options);

  /// The model with every tensor that its nodes compute as an output, in order.
  Excerpt exposed() const;
  /// `last` and up to `count - 1` of the nodes that lead to it, nearest first, or all of them if `count` is
  /// 0. Its inputs are what the reference computes for them.
  Excerpt ending_at(const onnx::proto::Node& last, size_t count) const;

  const onnx::proto::Node* maker_of(std::string_view value) const;

 private:
  using Nodes = std::set<const onnx::proto::Node*>;

  Excerpt excerpt_of(const Nodes& nodes, std::vector<TensorSpec> inputs,
                     std::vector<TensorSpec> outputs) const;
  /// Whether a value is a tensor that depends on the inputs' elements.
  bool varies(std::string_view value) const;
  TensorSpec spec(std::string_view value) const;

  const onnx::Source& source_;
  const Options& options_;
  std::vector<const onnx::proto::Node*> order_;
  std::map<std::string_view, size_t> makers_;
  /// The graph with every value among its outputs, and the source that it views.
  std::optional<onnx::Source> all_;
  Subject subject_;
  std::map<std::string, Value, std::less<>> values_;
};

}  // namespace supple::verification
