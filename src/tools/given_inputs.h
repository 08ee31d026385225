#pragma once

#include "onnx/import.h"
#include "tools/calls/inputs.h"

// From the arrays that a user gives to the inputs of a model.
namespace supple::tools {

/// As much of an artifact as it takes to make up inputs.
Artifact signature_of(const Graph& graph);

/// A value for each symbol in a graph's inputs, as `choose_sizes` chooses them.
DimMap<Dim> sizes_for(const Graph& graph, const InputRequest& request);

/// Imports a model for the call that `request` describes, and adds to that the values that it assumed.
/// The items of a sequence are NAME[0], NAME[1]... A sequence or an optional that is not given is empty.
onnx::Imported specialize(const onnx::Source& source, const onnx::ImportOptions& options,
                          InputRequest& request);

}  // namespace supple::tools
