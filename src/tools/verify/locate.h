#pragma once

#include "tools/verify/subject.h"

namespace supple::verification {

/// The source of the first node at fault in a call whose outputs are wrong. Nothing if they are right once
/// the model is compiled anew, without `state` and `padding_mask`.
///
/// It compiles the nodes up to some point, fused as usual, and has the reference finish the call from their
/// results. Halving finds the node with which that starts to go wrong. So a fault that needs fusion still
/// shows, and a difference that has no effect on the outputs is not blamed.
std::optional<std::string> locate_fault(const Graph& graph, Expectation& expectation, const Options& options);

}  // namespace supple::verification
