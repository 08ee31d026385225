#include "onnx/functions.h"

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

}  // namespace supple::onnx
