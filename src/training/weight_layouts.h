#pragma once

#include "gradient/scalar_rules.h"
#include "graph/graph.h"

namespace supple::training {

/// How a trainer stores a weight and its optimiser's state: in at least 32 bits, and in the order in which
/// the model reads it.
struct WeightLayout {
  /// The weight's own.
  DType dtype;
  Integers shape;
  /// It is stored reshaped to this, and then transposed.
  Integers parted;
  Integers order;

  DType stored_dtype() const { return gradient::wide_type(dtype); }
  Integers stored_shape() const;
  /// Copies dense floats of the weight's shape to where they are stored.
  void store(const Tensor& value, const Tensor& stored) const;
  /// Dense values of the weight's shape, in that type. They may be the stored memory itself.
  Tensor read(const Tensor& stored, DType type) const;
};

/// The graph with its parameters as they are stored. Adds the layout of each by its name.
std::unique_ptr<Graph> choose_layouts(const Graph& graph, std::map<std::string, WeightLayout>& layouts);

}  // namespace supple::training
