#include "tools/verify/derivatives.h"

#include <gtest/gtest.h>

#include "graph/text.h"
#include "onnx/kernel_model.h"
#include "support/tensors.h"

namespace supple::test {
namespace {

/// The slopes of `function` at `x`, beside those of a gradient that multiplies by `derivative`.
std::optional<verification::Slopes> slopes_of(const std::string& function, const std::string& derivative,
                                              const std::vector<double>& x) {
  const onnx::Source no_weights(onnx::kernel_model("def same(x: f32[N]) -> (y: f32[N]) {\n y[i] = x[i]\n}"));
  const verification::Subject subject = {
      .graph = parse_graph("x = input(f32[3])\ngrad_y = input(f32[3])\nslope = " + derivative +
                           "(x)\ngrad_x = mul(grad_y, slope)\noutput grad_x"),
      .request = {},
      .primal = parse_graph("x = input(f32[3])\ny = " + function + "(x)\noutput y")};
  return verification::measure_slopes(
      no_weights, subject, {}, {tensor_of(DType::F32, {3}, x), tensor_of(DType::F32, {3}, {1, -2, 3})});
}

TEST(Slopes, AgreeForTheRightRule) { EXPECT_TRUE(slopes_of("sin", "cos", {0.1, 1, 2}).value().agree()); }

TEST(Slopes, DifferForARuleThatIsNearlyRight) {
  EXPECT_FALSE(slopes_of("sin", "cosh", {0.1, 0.2, 0.15}).value().agree());
}

TEST(Slopes, AreNotComparedAtAKinkOrANan) {
  EXPECT_FALSE(slopes_of("abs", "tanh", {0, 1, 2}));
  EXPECT_FALSE(slopes_of("log", "tanh", {-1, 1, 2}));
}

}  // namespace
}  // namespace supple::test
