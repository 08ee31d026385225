#include "onnx/functions.h"

#include <algorithm>

#include "onnx/operators.h"

namespace supple::onnx {

Functions::Functions(const proto::Model& model) {
  for (const proto::Function& function : model.functions)
    by_name_.emplace(std::tuple(function.domain, function.name, function.overload), &function);
}

const proto::Function* Functions::called_by(const proto::Node& node) const {
  const auto found = by_name_.find({node.domain, node.op_type, node.overload});
  if (found == by_name_.end()) return nullptr;
  return node.domain.empty() && find_operator(node.domain, node.op_type) != nullptr ? nullptr : found->second;
}

int64_t Functions::inlined_size(const proto::Graph& graph, int depth) {
  if (const auto found = sizes_.find(&graph); found != sizes_.end()) return found->second;
  expect(depth <= kDeepestInlining, "functions and subgraphs nest too deeply, or a function calls itself");
  int64_t size = std::ssize(graph.nodes);
  for (const proto::Node& node : graph.nodes) {
    if (const proto::Function* function = called_by(node)) size += inlined_size(function->body, depth + 1);
    for (const proto::Attribute& attribute : node.attributes) {
      if (attribute.graph) size += inlined_size(*attribute.graph, depth + 1);
    }
  }
  return sizes_[&graph] = std::min(size, kMostInlinedNodes + 1);
}

}  // namespace supple::onnx
