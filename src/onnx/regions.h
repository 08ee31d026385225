#pragma once

#include "onnx/node_importer.h"
#include "ops/control.h"

// What crosses the border of a region during import: bindings inward, and obstacles outward.
namespace supple::onnx {

/// A binding of the graph around `region`, as one of the region. For a loop's body, a list is stacked too,
/// or else indexing it would stack it at every step.
Binding capture(const Binding& outside, ops::Region& region, bool is_loop);

void append(Obstacles& obstacles, const Obstacles& more);

/// Thrown where a graph cannot be imported in a region. The node that holds it may then try another way.
struct Obstructed {
  /// Its values and sizes are those of the graph around the region.
  Obstacles obstacles;
  /// Whether they also need a loop's step number, or something that it carries.
  bool depends_on_step = false;
};

/// Restates obstacles that were met in `region` for the graph around it.
Obstructed lift(const Obstacles& inside, ops::Region& region);

/// A ModelError that no shapes could avoid, so that it counts even in a branch that is never taken.
class StructureError : public ModelError {
 public:
  using ModelError::ModelError;
};

}  // namespace supple::onnx
