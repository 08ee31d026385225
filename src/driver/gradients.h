#pragma once

#include "driver/build.h"
#include "gradient/differentiate.h"

namespace supple {

/// The one graph of a model, ready to be differentiated. Throws UnsupportedError if it has none, or if the
/// options ask for what only inference has.
std::unique_ptr<Graph> import_for_gradients(const onnx::Source& source, const BuildOptions& options);

struct Derivation {
  /// What the last request differentiates. The initializers that any request names are its parameters.
  std::unique_ptr<Graph> primal;
  /// In this they are constants.
  std::unique_ptr<Graph> gradient;
};

/// Derives the gradient that the first request describes, then that of the result, and so on. `wrt` may name
/// initializers too.
Derivation derive_gradient(const onnx::Source& source, std::span<const gradient::Request> requests,
                           BuildOptions options);

/// Builds that gradient.
Bundle build_gradient(const onnx::Source& source, std::span<const gradient::Request> requests,
                      const BuildOptions& options);

}  // namespace supple
