#pragma once

#include "graph/graph.h"

namespace supple::test {

struct RandomGraph {
  std::unique_ptr<Graph> graph;
  /// Valid inputs for several calls, at different sizes.
  std::vector<std::vector<Tensor>> calls;
  /// For each output, how far its elements may be from the reference's. Mostly 0.
  std::vector<double> tolerances;
  /// Whether it allows for Winograd's method, which rounds and spreads NaN where the reference does not.
  bool winograd = false;
};

/// A graph of a few steps over any of the primitives and dtypes.
RandomGraph random_graph(int seed);

/// The first seed to test, and the one after the last: 0 and `usual_count`, or the two numbers in the
/// environment variable SUPPLE_TEST_SEEDS.
std::pair<int, int> seed_range(int usual_count);

}  // namespace supple::test
