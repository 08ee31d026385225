#pragma once

#include <array>

#include "ops/basic.h"

namespace supple::ops {

/// Decision trees, whose nodes are in one list.
struct Forest {
  struct Vote {
    int64_t target;
    double weight;
  };
  struct Node {
    int64_t feature = 0;
    double threshold = 0;
    /// The next node where the feature is below the threshold, equal to it, above it or NaN. A leaf has none.
    std::optional<std::array<int64_t, 4>> next = {};
    std::vector<Vote> votes = {};
  };

  std::vector<Node> nodes;
  Integers roots;
  int64_t targets = 1;
};

/// For each row of a float32 or float64 matrix, the votes of the leaves that it reaches, combined for each
/// target by Add, Min or Max. A target with no vote gets 0. Throws ModelError unless the trees are well
/// formed.
Value forest_scores(Value x, const Forest& forest, ScalarOp combine);

}  // namespace supple::ops
