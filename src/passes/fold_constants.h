#pragma once

#include "graph/graph.h"

namespace supple::passes {

/// The large constants of a model's graphs, so that branches that use the same weights share them.
class WeightPool {
 public:
  /// An equal tensor that it holds. If there is none, it holds `place`, into which `value` must then be
  /// copied.
  std::optional<Tensor> find_or_add(const Tensor& value, const Tensor& place);

 private:
  std::unordered_multimap<size_t, Tensor> weights_;
};

/// For each node by id, whether it can be computed before a call: from constants and steady inputs.
std::vector<bool> constant_nodes(const Graph& graph);
/// Those of them whose values the rest of the graph needs, last first.
std::vector<Value> constant_roots(const Graph& graph);

/// Computes what depends only on constants, short of blowing a small one up. Afterwards every constant is
/// dense, aligned and in memory of the graph's own, so nothing reads the model's file again.
/// `hoist_steady` must have run, if any input is steady.
std::unique_ptr<Graph> fold_constants(const Graph& graph, WeightPool* pool = nullptr);

}  // namespace supple::passes
