#pragma once

#include "tools/verify/subject.h"

// From a call that went wrong to the report's account of it. `options.request` gives each input of that call.
namespace supple::verification {

/// Finds the node with which the code leaves the reference, and saves the fewest nodes that show it.
Json explain_fault(const onnx::Source& source, const Graph& graph, Expectation& expectation,
                   const Options& options);

/// The same where it is ONNX Runtime that leaves the reference.
Json explain_disagreement(const onnx::Source& source, const Options& options);

/// The same for a gradient that does not match finite differences.
Json explain_derivation(const onnx::Source& source, const Options& options);

}  // namespace supple::verification
