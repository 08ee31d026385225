// Which kernels a graph becomes, and where their results live.
#include <gmock/gmock.h>

#include "graph/text.h"
#include "ops/activations.h"
#include "ops/normalization.h"
#include "support/running.h"

namespace supple::test {
namespace {

using testing::ElementsAre;

std::vector<std::string> kernel_names(const Compilation& compilation) {
  std::vector<std::string> names;
  for (const ProgramStep& step : compilation.program.steps) names.push_back(step.kernel.name);
  return names;
}

std::vector<std::string> kernel_names(std::string_view text) {
  return kernel_names(compile(*parse_graph(text)));
}

/// The kernels for what `build` makes of the inputs that `signature` declares.
std::vector<std::string> kernel_names(std::string_view signature,
                                      const std::function<Value(const std::vector<Value>&)>& build) {
  const std::unique_ptr<Graph> graph = parse_graph(signature);
  graph->add_output({"y", build(graph->inputs())});
  return kernel_names(compile(*graph));
}

Value dot(Value a, Value b) { return a.graph().add(primitives::Dot(), {a, b}); }

TEST(Fusion, SoftmaxIsOneKernel) {
  EXPECT_THAT(kernel_names("x = input(f32[b, 12, n, n])\nmask = input(f32[b, 1, 1, n])",
                           [](const auto& x) { return ops::softmax(x[0] + x[1], {3}); }),
              ElementsAre("rows"));
}

TEST(Fusion, LayerNormIsOneKernelWithTheSumBeforeIt) {
  EXPECT_THAT(kernel_names("x = input(f32[b, n, 96])\nskip = input(f32[b, n, 96])\nscale = "
                           "input(f32[96])\nbias = input(f32[96])",
                           [](const auto& x) { return ops::layer_norm(x[0] + x[1], {2}, x[2], x[3], 1e-5); }),
              ElementsAre("rows"));
}

TEST(Fusion, BiasAndGeluAreAnEpilogue) {
  EXPECT_THAT(kernel_names("x = input(f32[b, n, 64])\nw = input(f32[64, 256])\nbias = input(f32[256])",
                           [](const auto& x) { return ops::gelu(dot(x[0], x[1]) + x[2]); }),
              ElementsAre("dot"));
}

TEST(Fusion, OnlyANarrowProductTakesAPrologue) {
  const auto build = [](const auto& x) { return dot(ops::relu(x[0]), x[1]); };
  EXPECT_THAT(kernel_names("x = input(f32[n, 64])\nw = input(f32[64, 32])", build), ElementsAre("dot"));
  EXPECT_THAT(kernel_names("x = input(f32[n, 64])\nw = input(f32[64, 4096])", build),
              ElementsAre("map", "dot"));
}

TEST(Fusion, SplittingAndJoiningHeadsLeavesNoKernel) {
  EXPECT_THAT(kernel_names(R"(
    x = input(f32[b, n, 64])
    heads = reshape(x, [b, n, 4, 16])
    rows = transpose(heads, [0, 2, 1, 3])
    columns = transpose(heads, [0, 2, 3, 1])
    scores = dot(rows, columns)
    mixed = dot(scores, rows)
    back = transpose(mixed, [0, 2, 1, 3])
    y = reshape(back, [b, n, 64])
    output y)"),
              ElementsAre("dot", "dot"));
}

TEST(Fusion, AValueThatABroadcastRepeatsIsComputedOnce) {
  EXPECT_THAT(kernel_names("x = input(f32[m, n])\nrow = input(f32[n])",
                           [](const auto& x) { return x[0] + ops::gelu(x[1]); }),
              ElementsAre("map", "map"));
}

/// A chain of scans, each a kernel, that ends in the output `y`.
std::string chain_of_scans(int length) {
  std::string text = "t0 = input(f32[m, n])\n";
  for (int i = 1; i <= length; ++i)
    text += "t" + std::to_string(i) + " = scan(t" + std::to_string(i - 1) + ", op=max, axis=0)\n";
  return text + "output y = t" + std::to_string(length) + "\n";
}

TEST(Fusion, IdenticalKernelsAreCompiledOnce) {
  const Artifact artifact = compile(*parse_graph(chain_of_scans(6))).artifact;
  EXPECT_EQ(artifact.steps.size(), 6);
  EXPECT_EQ(artifact.kernel_count, 1);
}

TEST(MemoryPlan, AChainAlternatesBetweenTwoSlots) {
  const MemoryPlan plan = compile(*parse_graph(chain_of_scans(7))).memory;
  ASSERT_EQ(plan.size(), 1);
  ASSERT_EQ(plan[0].slots.size(), 2);
  EXPECT_EQ(plan[0].slots[0].buffers.size(), 3);
  EXPECT_EQ(plan[0].slots[1].buffers.size(), 3);
}

TEST(MemoryPlan, ALiveValueKeepsItsSlot) {
  const std::string text = chain_of_scans(7) + "z = add(t1, t7)\noutput z";
  EXPECT_EQ(compile(*parse_graph(text)).memory.at(0).slots.size(), 3);
  expect_matches_reference(text, {{{5, 33}}});
}

TEST(MemoryPlan, ASizeThatIsReadBackStartsAnArena) {
  const std::string text = R"(
    size n, found >= -inf
    x = input(i64[n])
    positive = abs(x)
    total = reduce(positive, op=add, axes=[0])
    count = read_size(total, size=found)
    numbers = iota([max(found, 0)])
    sums = scan(numbers, op=add, axis=0)
    y = scan(sums, op=add, axis=0)
    output y)";
  EXPECT_EQ(compile(*parse_graph(text)).memory.size(), 2);
  expect_matches_reference(text, {{{0}}, {{40}}});
}

TEST(TakeOver, AnUpdateInPlaceNeedsNoMemory) {
  const std::string text = "x = input(f32[n])\nstep = input(f32[n])\ny = sub(x, step)\noutput y takes_over x";
  const Compilation compilation = compile(*parse_graph(text));
  EXPECT_THAT(kernel_names(compilation), ElementsAre("map"));
  EXPECT_TRUE(compilation.memory.empty());
  expect_matches_reference(text, {{{37}, {37}}});
}

TEST(TakeOver, AResultThatReadsOtherElementsIsCopied) {
  const std::string text = "x = input(f32[n, n])\ny = transpose(x, [1, 0])\noutput y takes_over x";
  EXPECT_THAT(kernel_names(text), ElementsAre("transpose", "copy"));
  expect_matches_reference(text, {{{37, 37}}});
}

TEST(TakeOver, AResultIsCopiedIfALaterKernelReadsTheInput) {
  const std::string text = R"(
    x = input(f32[n])
    y = neg(x)
    sums = scan(x, op=add, axis=0)
    output y takes_over x
    output sums)";
  EXPECT_THAT(kernel_names(text), ElementsAre("map", "scan", "copy"));
  expect_matches_reference(text, {{{37}}});
}

}  // namespace
}  // namespace supple::test
