#pragma once

#include <map>

#include "base/state_layout.h"
#include "graph/graph.h"

namespace supple::passes {

/// Which inputs each call takes from the outputs of the call before.
struct StateRequest {
  /// Takes every input that an output extends, and every "past..." that has a "present...".
  bool automatic = false;
  /// The name of an output, by the name of an input.
  std::map<std::string, std::string> pairs = {};
};

/// Moves the requested pairs to the end of the signature, as `layout` then describes. Where an output is its
/// input with more joined on, the input becomes a buffer with spare capacity: the new part is written into
/// it, and readers see a slice. `simplify` must have run. Throws InputError if the request does not suit the
/// graph.
std::unique_ptr<Graph> keep_state(const Graph& graph, const StateRequest& request, StateLayout& layout);

}  // namespace supple::passes
