#pragma once

#include "driver/build.h"
#include "gradient/differentiate.h"

namespace supple {

/// The one graph of a model, ready to be differentiated. Throws UnsupportedError if it has none, or if the
/// options ask for what only inference has.
std::unique_ptr<Graph> import_for_gradients(const onnx::Source& source, const BuildOptions& options);

/// Builds the gradient that the first request describes, then that of the result, and so on. `wrt` may name
/// initializers too.
Bundle build_gradient(const onnx::Source& source, std::span<const gradient::Request> requests,
                      BuildOptions options);

}  // namespace supple
