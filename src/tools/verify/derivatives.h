#pragma once

#include <cmath>

#include "tools/verify/subject.h"

namespace supple::verification {

/// The slope of a model along one random direction, in two ways.
struct Slopes {
  /// From the gradient that was derived.
  double derived;
  /// From the model's values a small step to each side.
  double measured;
  double tolerance;

  bool agree() const { return std::abs(derived - measured) <= tolerance; }
};

/// Holds the derivation of a gradient, which the code and the reference share, to finite differences in
/// float64. `inputs` are the gradient's. Nothing if the model has a kink there, or is not finite.
std::optional<Slopes> measure_slopes(const onnx::Source& source, const Subject& subject,
                                     const gradient::Request& request, const Tensors& inputs);

}  // namespace supple::verification
