#pragma once

#include "support/running.h"

namespace supple::test {

/// The same graph with float64 for every float, and no NaN among its constants, which a product would spread.
std::unique_ptr<Graph> in_float64(const Graph& graph);

/// The inputs, with seeded float64 from `low` to `high` in place of their floats.
std::vector<Tensor> with_real_noise(std::vector<Tensor> inputs, double low = -1, double high = 1);

struct GradientCheck {
  /// 2 also checks the gradient of the gradient.
  int order = 2;
  /// Where the gradient is compiled and held to the reference's.
  std::string target = "host";
};

/// Holds the gradient of a float64 graph, by each float input, to central differences along a random
/// direction. Returns how many it compared, leaving out those at a jump, a kink or a value that is not
/// finite.
int expect_gradient_is_right(const Graph& graph, const std::vector<std::vector<Tensor>>& calls,
                             const GradientCheck& check = {});

}  // namespace supple::test
