#pragma once

#include "graph/graph.h"

namespace supple::test {

struct RandomGraph {
  std::unique_ptr<Graph> graph;
  /// Valid inputs for several calls, at different sizes.
  std::vector<std::vector<Tensor>> calls;
  /// For each output, how far its elements may be from the reference's. Mostly 0.
  std::vector<double> tolerances;
};

/// A graph of a few steps over any of the primitives and dtypes.
RandomGraph random_graph(int seed);

}  // namespace supple::test
