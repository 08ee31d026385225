#include "passes/hoist_steady.h"

#include <gmock/gmock.h>

#include "graph/text.h"
#include "reference/reference.h"
#include "runtime/model.h"
#include "support/running.h"

namespace supple::test {
namespace {

constexpr std::string_view kLayer = R"(
  x = input(f32[n, 5])
  w = input(f32[5, 70], steady=true)
  b = input(f32[70], steady=true)
  row = reshape(b, [1, 70])
  bias = broadcast(row, [n, 70])
  squares = mul(w, w)
  product = dot(x, squares)
  y = add(product, bias)
  output y
)";

std::vector<std::string> labels(std::span<const TensorSpec> specs) {
  std::vector<std::string> names;
  for (const TensorSpec& spec : specs) names.push_back(spec.name);
  return names;
}

TEST(HoistSteady, PacksAWeightApartAndReadsABiasInPlace) {
  const std::unique_ptr<Graph> graph = parse_graph(kLayer);
  EXPECT_THAT(to_text(*graph), testing::HasSubstr("steady=true"));
  for (const std::string& target : runnable_targets()) {
    Compilation compiled = compile(*graph, {.target = target});
    const Model preparation(std::move(compiled.preparation).value_or(Artifact()));
    const Model main(std::move(compiled.artifact));
    ASSERT_THAT(labels(preparation.inputs()), testing::ElementsAre("w"));
    ASSERT_EQ(preparation.outputs().size(), 1);
    EXPECT_EQ(preparation.outputs()[0].shape.size(), 4);
    for (const int64_t rows : {0, 1, 19}) {
      std::vector<Tensor> inputs = small_inputs(*graph, {{rows, 5}, {5, 70}, {70}});
      const Tensor expected = reference::run(*graph, inputs)[0];
      inputs.push_back(preparation.run(std::span(inputs).subspan(1, 1))[0]);
      EXPECT_TRUE(agree(main.run(inputs)[0], expected));
    }
  }
}

TEST(HoistSteady, LeavesWhatASizeOrAnotherInputHasAPartIn) {
  std::unique_ptr<Graph> graph = parse_graph(R"(
    x = input(f32[4])
    w = input(f32[4], steady=true)
    open = input(f32[n], steady=true)
    y = mul(x, w)
    z = exp(open)
    output y
    output z
  )");
  EXPECT_EQ(passes::hoist_steady(graph), nullptr);
  EXPECT_EQ(graph->inputs().size(), 3);
  EXPECT_THAT(to_text(*graph), testing::Not(testing::HasSubstr("steady")));
}

}  // namespace
}  // namespace supple::test
