#pragma once

#include <functional>

#include "onnx/node_reader.h"

// Loops over bindings of any kind, for Loop, Scan and SequenceMap.
namespace supple::onnx {

/// What one step of a loop gives.
struct Iteration {
  std::vector<Binding> carried;
  /// The loop stacks each of these along a new first axis.
  std::vector<Value> stacked = {};
  /// The loop ends after this step if this is 0.
  Dim proceeds = 1;
};

/// What the steps of a loop do with something that it carries.
enum class Use : std::uint8_t {
  Any,
  Read,    ///< They pass it on unchanged.
  Append,  ///< It is a sequence, which they add to at its end and never read.
};

/// Where a step is built: in a region of the node's graph, or else in that graph itself.
struct Site {
  NodeReader& node;
  ops::Region* region;

  Graph& graph() const;
  std::vector<Binding> call(const proto::Graph& body, const std::vector<Binding>& inputs) const;
};

struct LoopPlan {
  Dim most_steps;
  std::vector<Binding> initial;
  std::vector<Use> uses;
  /// Whether a step gives anything to stack.
  bool stacks;
  std::function<Iteration(const Site& site, const Dim& number, const std::vector<Binding>& carried)> step;
};

/// Returns the last carried bindings, and the stacked tensors. Steps that change a rank or the like are
/// inlined one by one, until the rest can be a loop. Throws Undecided if it is not known that they run.
Iteration run_loop(NodeReader& node, LoopPlan plan);

}  // namespace supple::onnx
