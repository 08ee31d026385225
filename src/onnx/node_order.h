#pragma once

#include <string>

#include "onnx/proto.h"

namespace supple::onnx {

/// A node as messages name it: `node "Add_3" (Add)`. One with no name goes by its first output's.
std::string describe(const proto::Node& node);

/// The names of a node's inputs, and those that its subgraphs take from outside.
std::vector<std::string_view> names_read(const proto::Node& node);

/// The nodes with each after those whose outputs it reads, and otherwise in the file's order.
/// Throws ModelError on a cycle.
std::vector<const proto::Node*> sorted_nodes(const proto::Graph& graph);

}  // namespace supple::onnx
