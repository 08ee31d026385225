#pragma once

#include <map>
#include <tuple>

#include "onnx/proto.h"

namespace supple::onnx {

/// The functions that a model defines.
class Functions {
 public:
  explicit Functions(const proto::Model& model);

  /// The function that a node calls, or null. Only a standard operator takes precedence over one.
  const proto::Function* called_by(const proto::Node& node) const;

 private:
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const proto::Function*> by_name_;
};

}  // namespace supple::onnx
