#pragma once

#include "onnx/import.h"
#include "tools/calls/inputs.h"

// From the arrays on a command line to the inputs of a model.
namespace supple::cli {

/// A value for each symbol in a graph's inputs, as `tools::choose_sizes` chooses them.
DimMap<Dim> sizes_for(const Graph& graph, const tools::InputRequest& request);

/// Imports a model for the call that `request` describes, and adds to that the values that it assumed.
/// The items of a sequence are NAME[0], NAME[1]... A sequence or an optional that is not given is empty.
onnx::Imported specialize(const onnx::Source& source, const onnx::ImportOptions& options,
                          tools::InputRequest& request);

}  // namespace supple::cli
