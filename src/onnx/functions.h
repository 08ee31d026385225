#pragma once

#include <map>
#include <tuple>

#include "onnx/proto.h"

namespace supple::onnx {

/// Calls and subgraphs nest no deeper than this.
constexpr int kDeepestInlining = 100;
/// A model has no more nodes than this once its functions are inlined and its loops unrolled.
constexpr int64_t kMostInlinedNodes = 2'000'000;

/// The functions that a model defines.
class Functions {
 public:
  explicit Functions(const proto::Model& model);

  /// The function that a node calls, or null. Only a standard operator takes precedence over one.
  const proto::Function* called_by(const proto::Node& node) const;
  /// The number of nodes in `graph` once every call is inlined, or `kMostInlinedNodes + 1` if there are more.
  /// Throws ModelError if a function calls itself.
  int64_t inlined_size(const proto::Graph& graph, int depth = 0);

 private:
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const proto::Function*> by_name_;
  std::map<const proto::Graph*, int64_t> sizes_;
};

}  // namespace supple::onnx
