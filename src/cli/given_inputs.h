#pragma once

#include "onnx/import.h"
#include "tools/inputs.h"

// From the arrays on a command line to the inputs of a model.
namespace supple::cli {

/// NumPy's files do not name the coded types, so this takes the bytes that are given for one as its codes.
void read_codes(const std::vector<onnx::CallerInput>& inputs, tools::InputRequest& request);

/// Imports a model for the call that `request` describes, and adds to that the values that it assumed.
/// The items of a sequence are NAME[0], NAME[1]... A sequence or an optional that is not given is empty.
onnx::Imported specialize(const onnx::Source& source, const onnx::ImportOptions& options,
                          tools::InputRequest& request);

}  // namespace supple::cli
