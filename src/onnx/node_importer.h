#pragma once

#include "onnx/node_reader.h"

namespace supple::onnx {

/// What stood in the way of an import.
struct Obstacles {
  /// A line for each node, which names it and the cause.
  std::vector<std::string> unsupported;
  /// The same for the nodes that threw Undecided,
  std::vector<std::string> undecided;
  /// and what they need to know: the elements of these values of the model's outermost graph, and these
  /// sizes.
  std::vector<Value> values;
  Shape sizes;
};

/// Imports the nodes of a model, given a binding for each of its inputs by name, and returns its outputs.
/// It goes on past what it cannot compile, so as to list all of it; outputs that depend on that are blocked.
std::vector<Binding> import_nodes(const proto::Model& model, Workspace& workspace,
                                  const std::vector<std::pair<std::string_view, Binding>>& inputs,
                                  Obstacles& obstacles);

}  // namespace supple::onnx
