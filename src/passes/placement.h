#pragma once

#include "graph/graph.h"

namespace supple::passes {

/// The first half of fusion: which values go to memory. Every other is computed inside the loops of its
/// users.
struct Placement {
  /// By node id.
  std::vector<bool> stored;
  /// For a stored node that is the epilogue of a reduction or contraction: the nodes from that one to itself.
  /// Each is an operand of the next, and only reshapes and transpositions among them move elements.
  std::map<int, std::vector<Value>> epilogues;
};

/// Stores what would otherwise be computed more than once, and what a register tile could not read where it
/// lies.
/// Unless `across_sources`, it also stores whatever one node of the user's model computes for another.
/// With `most_reads`, it cuts a formula that would read more tensors than that.
Placement place_values(const Graph& graph, bool across_sources, std::optional<size_t> most_reads = {});

}  // namespace supple::passes
