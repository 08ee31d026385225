#pragma once

#include "tools/calls/inputs.h"
#include "tools/verify/sampling.h"

namespace supple::verification {

/// One call to verify.
struct Trial {
  std::string name;
  tools::InputRequest request;
  /// Whether masks end in zeros.
  bool is_padded = false;

  Tensors inputs(const Graph& graph) const;
};

/// The call that `request` describes. With `tries_edges`, then calls at other sizes that the model allows and
/// the reference can afford: 1, odd, each different, long, and 0. They keep the sizes that the request names,
/// and the given inputs that have the shapes that they need.
std::vector<Trial> plan_trials(const Graph& graph, const tools::InputRequest& request, bool tries_edges);

}  // namespace supple::verification
