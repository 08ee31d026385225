#pragma once

#include "graph/graph.h"

namespace supple {

/// Integer tensors up to this many elements may carry shapes.
constexpr int64_t kMostSymbolicElements = 64;

/// Evaluates the small integer and bool tensors of one graph to symbolic sizes, from the primitives' own
/// formulas. This is how an exported model's shape arithmetic disappears.
class SymbolicEvaluator {
 public:
  /// The elements in row-major order, with truth values as 0 and 1; nothing if any of them depends on data.
  std::optional<std::vector<Dim>> elements(Value value);

 private:
  std::optional<std::vector<Dim>> compute(Value value);

  std::unordered_map<int, std::optional<std::vector<Dim>>> known_;
};

}  // namespace supple
