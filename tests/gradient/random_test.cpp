// The gradients of random graphs and kernels, against finite differences. SUPPLE_TEST_SEEDS chooses others.
#include <algorithm>

#include "base/text.h"
#include "graph/text.h"
#include "support/gradients.h"
#include "support/kernels.h"
#include "support/random_graph.h"
#include "support/random_kernel.h"

namespace supple::test {
namespace {

TEST(RandomGradients, OfGraphsMatchFiniteDifferences) {
  const std::vector<std::string> targets = runnable_targets();
  int compared = 0;
  const auto [first, end] = seed_range(110);
  for (int seed = first; seed < end && !HasFailure(); ++seed) {
    RandomGraph drawn = random_graph(seed);
    const auto has_floats = [](Value value) { return is_float(value.dtype()); };
    // What a root is taken of is often exactly 0, as x - x is.
    const auto lacks_derivative = [](const Node& node) {
      const auto* elementwise = Value(&node).as<primitives::Elementwise>();
      return elementwise != nullptr &&
             (elementwise->op == ScalarOp::Bitcast || elementwise->op == ScalarOp::Sqrt);
    };
    if (std::ranges::none_of(drawn.graph->inputs(), has_floats) ||
        std::ranges::none_of(drawn.graph->outputs(), has_floats, &Output::value) ||
        std::ranges::any_of(drawn.graph->nodes(), lacks_derivative))
      continue;
    const std::unique_ptr<Graph> graph = in_float64(*drawn.graph);
    SCOPED_TRACE(fmt::format("seed {}\n{}", seed, to_text(*graph, 8)));
    // The reference runs three times for each input.
    std::erase_if(drawn.calls, [](const std::vector<Tensor>& call) {
      return std::ranges::max(call, {}, &Tensor::count).count() * std::ssize(call) > 1500;
    });
    for (std::vector<Tensor>& call : drawn.calls) call = with_real_noise(call);
    EXPECT_NO_THROW(compared += expect_gradient_is_right(
                        *graph, drawn.calls, {seed % 4 == 0 ? 2 : 1, targets[seed % targets.size()]}));
  }
  EXPECT_GT(compared, (end - first) / 2);
}

TEST(RandomGradients, OfKernelsMatchFiniteDifferences) {
  int compared = 0;
  const auto [first, end] = seed_range(10);
  for (int seed = first; seed < end && !HasFailure(); ++seed) {
    const std::string text = random_smooth_kernel(seed);
    SCOPED_TRACE(fmt::format("seed {}\n{}", seed, text));
    const std::unique_ptr<Graph> graph = graph_of_kernel(text);
    std::vector<std::vector<Tensor>> calls;
    for (const auto& [n, m, t] :
         std::vector<std::array<int64_t, 3>>{{0, 0, 0}, {1, 1, 1}, {2, 0, 3}, {4, 5, 3}})
      calls.push_back(with_real_noise(small_inputs(*graph, {{n, m}, {t}})));
    EXPECT_NO_THROW(compared += expect_gradient_is_right(*graph, calls, {.order = 1}));
  }
  EXPECT_GT(compared, 2 * (end - first));
}

}  // namespace
}  // namespace supple::test
