#pragma once

#include <span>

#include "abi/forms.h"
#include "shape/dim.h"

namespace supple::onnx {

/// The inputs of one call.
using Arguments = FormedTensors;

/// What an import took for granted of one input of its graph.
struct Assumption {
  /// A range for each axis.
  std::vector<Interval> sizes;
  std::optional<Tensor> value = {};

  bool holds_for(const Tensor& tensor) const;
};

/// The calls that a graph serves.
struct Boundary {
  std::vector<Form> inputs;
  std::vector<Assumption> assumptions;

  bool admits(const Arguments& arguments) const;
};

}  // namespace supple::onnx
