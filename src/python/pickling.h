#pragma once

#include "abi/artifact.h"
#include "onnx/boundary.h"

namespace supple::python {

/// Changes whenever what `flatten` writes does, or what generated code expects of the runtime.
constexpr int kPickleFormat = 1;

/// A compiled model in a form that another process can take.
struct Flattened {
  std::string header;
  /// The elements of each tensor that the header describes, as bytes. They are not copied.
  std::vector<Tensor> contents;
};

Flattened flatten(const Artifact& artifact, const onnx::Boundary& boundary);

/// Copies the contents. The caller checks that all is as `flatten` left it, since the code in it will run.
std::pair<Artifact, onnx::Boundary> unflatten(const Flattened& flattened);

}  // namespace supple::python
