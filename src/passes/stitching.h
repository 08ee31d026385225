#pragma once

#include "graph/graph.h"

namespace supple::passes {

/// The statements that write one stored value.
struct Unit {
  Value root;
  /// The reduction or contraction that it starts with, or else the root.
  Value head;
  /// Tensors are named after their nodes. Two statements with the same indices are a reduction and its
  /// epilogue. A routine or a control node has none, and reads its operands.
  std::vector<Statement> statements;
  /// The nodes that went into it.
  std::vector<Value> nodes;
  /// Whether it should join others of its shape that it reads, or that read it, if they should too. That
  /// suits an optimiser's updates in place, which then pass over their memory once.
  bool seeks_siblings = false;

  /// The ids of the stored values that it reads.
  std::vector<int> reads() const;
};

/// The second half of fusion: joins units that work on the same rows, around the reductions of those rows, so
/// that a softmax, a norm or a whole attention is one kernel. Returns the groups in an order in which they
/// can run. The units of a group are changed to share their row indices.
std::vector<std::vector<Unit>> stitch_rows(std::vector<Unit> units, bool across_sources);

}  // namespace supple::passes
