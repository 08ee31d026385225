#pragma once

#include <string>

#include "onnx/proto.h"

namespace supple::onnx {

/// A node with no name goes by its first output's.
std::string_view name_of(const proto::Node& node);
/// A node as messages name it: `node "Add_3" (Add)`.
std::string describe(const proto::Node& node);
/// The operators in such descriptions, each once.
std::vector<std::string> operators_among(const std::vector<std::string>& described);

/// The names of a node's inputs, and those that its subgraphs take from outside.
std::vector<std::string_view> names_read(const proto::Node& node);

/// The nodes with each after those whose outputs it reads, and otherwise in the file's order.
/// Throws ModelError on a cycle.
std::vector<const proto::Node*> sorted_nodes(const proto::Graph& graph);

}  // namespace supple::onnx
