#pragma once

#include "graph/symbolic.h"

namespace supple::onnx {

/// Finds what is known at import of the small tensors that carry shapes, axes and the like.
class KnownValues {
 public:
  /// A small integer or bool tensor as one node that holds its elements, if they depend on no data. Otherwise
  /// `value` itself. Collapsing each step lets shape arithmetic pass through floats and still be known.
  Value collapse(Value value);

  /// The elements of an integer tensor in row-major order, if none depends on data.
  std::optional<std::vector<Dim>> elements(Value value);
  /// Each element that depends on no data. Throws UnsupportedError unless the number of elements is fixed.
  std::vector<std::optional<Dim>> partial_elements(Value value);
  /// All the elements, with a run-time size for each that depends on data.
  std::vector<Dim> sizes(Value value);

 private:
  SymbolicEvaluator evaluator_;
};

/// The element of an integer tensor at a row-major position, as a size that is read at run time.
Dim read_element(Value value, int64_t position);

}  // namespace supple::onnx
