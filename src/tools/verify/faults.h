#pragma once

#include "tools/verify/subject.h"

// From a call that went wrong to the report's account of it. `options.request` gives each input of that call.
namespace supple::verification {

/// The report's entry for one output.
Json difference_json(const Output& output, const Tensor& actual, const Difference& difference);

/// That of the first output that is wrong, or the refusal, or null.
Json first_wrong(const Graph& graph, const Outcome& outcome);

/// Finds the node with which the code leaves the reference, and saves the fewest nodes that show it.
Json explain_fault(const onnx::Source& source, const Graph& graph, Expectation& expectation,
                   const Options& options);

/// The same where it is ONNX Runtime that leaves the reference.
Json explain_disagreement(const onnx::Source& source, const Options& options);

/// The same for a gradient that does not match finite differences.
Json explain_derivation(const onnx::Source& source, const Options& options);

}  // namespace supple::verification
