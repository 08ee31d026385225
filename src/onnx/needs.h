#pragma once

#include "onnx/boundary.h"
#include "onnx/node_importer.h"

namespace supple::onnx {

/// What an import that met undecided nodes must know of its graph's inputs.
class Needs {
 public:
  /// Traces what those nodes asked for back to the inputs.
  Needs(const Obstacles& obstacles, Workspace& workspace);

  /// Whether some call could tell: the data of no large input is needed.
  bool can_be_met() const;

  /// Assumes the least more of one call's `tensors` that may decide a node, and says whether it found any.
  /// That is the values of small inputs, and ranges in which each needed size stays 0, 1 or more. Only when
  /// those are all known is it the sizes themselves.
  bool assume_more(std::span<const Tensor> tensors, std::vector<Assumption>& assumptions) const;

 private:
  /// The first axis of an input that has a symbol as its size.
  struct Axis {
    size_t input;
    size_t axis;
  };

  void trace(const Dim& size);
  void trace_data();

  const Graph& graph_;
  DimMap<Axis> axes_;
  DimMap<Value> definitions_;
  std::vector<Value> pending_;

  /// The positions of the inputs whose values are needed.
  std::set<size_t> values_;
  /// Needed sizes that follow from the inputs' sizes alone.
  DimSet sizes_;
  /// Each size of an input that anything needed depends on.
  DimSet symbols_;
};

}  // namespace supple::onnx
