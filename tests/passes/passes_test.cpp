// The passes from graph to graph, as text in and text out.
#include <gmock/gmock.h>

#include "graph/text.h"
#include "ops/basic.h"
#include "passes/channels_last.h"
#include "passes/fold_constants.h"
#include "passes/fold_scales.h"
#include "passes/pack_weights.h"
#include "passes/place_padding.h"
#include "passes/sharpen_indices.h"
#include "passes/simplify.h"
#include "reference/reference.h"
#include "support/running.h"
#include "support/tensors.h"

namespace supple::test {
namespace {

using Pass = std::function<std::unique_ptr<Graph>(const Graph&)>;

/// Without dead nodes, and with the same names whatever the source's were.
std::string normal_text(const Graph& graph) { return to_text(*rewrite(graph)); }

/// The pass turns `before` into `after`, which gives the same results at `shapes`.
void expect_rewrite(const Pass& pass, std::string_view before, std::string_view after,
                    const std::vector<Integers>& shapes) {
  const std::unique_ptr<Graph> graph = parse_graph(before);
  const std::unique_ptr<Graph> result = pass(*graph);
  verify(*result);
  EXPECT_EQ(normal_text(*result), normal_text(*parse_graph(after)));
  const std::vector<Tensor> inputs = small_inputs(*graph, shapes);
  const std::vector<Tensor> expected = reference::run(*graph, inputs);
  const std::vector<Tensor> actual = reference::run(*result, inputs);
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(agree(actual[i], expected[i]));
}

std::unique_ptr<Graph> fold_constants(const Graph& graph) { return passes::fold_constants(graph); }

void expect_unchanged(const Pass& pass, std::string_view text) {
  const std::unique_ptr<Graph> graph = parse_graph(text);
  EXPECT_EQ(normal_text(*pass(*graph)), normal_text(*graph));
}

TEST(Simplify, DropsIdentities) {
  expect_rewrite(passes::simplify, R"(
    x = input(i32[n])
    one = constant(i32[1]{1})
    ones = broadcast(one, [n])
    zeros = sub(ones, ones)
    same = mul(ones, x)
    whole = slice(same, starts=[0], steps=[1], shape=[n])
    nothing = slice(x, starts=[0], steps=[1], shape=[0])
    joined = concat(nothing, whole, axis=0)
    y = add(joined, zeros)
    output y)",
                 "x = input(i32[n])\noutput y = x", {{5}});
}

TEST(Simplify, KeepsWhatIsAnIdentityOnlyForSomeFloats) {
  for (const std::string op : {"add", "mul"}) {
    expect_unchanged(passes::simplify,
                     "x = input(f32[n])\nzero = constant(f32[1]{0.0})\nzeros = broadcast(zero, [n])\ny = " +
                         op + "(x, zeros)\noutput y");
  }
}

TEST(Simplify, MultipliesByAnInverseOnlyIfItIsExact) {
  expect_rewrite(passes::simplify, "x = input(f32[])\nc = constant(f32[]{4.0})\ny = div(x, c)\noutput y",
                 "x = input(f32[])\nc = constant(f32[]{0.25})\ny = mul(x, c)\noutput y", {{}});
  expect_unchanged(passes::simplify, "x = input(f32[])\nc = constant(f32[]{3.0})\ny = div(x, c)\noutput y");
}

TEST(Simplify, MovesArithmeticBeforeViewsWhichThenCancel) {
  expect_rewrite(passes::simplify, R"(
    x = input(f32[m, n])
    turned = transpose(x, [1, 0])
    negated = neg(turned)
    y = transpose(negated, [1, 0])
    output y)",
                 "x = input(f32[m, n])\ny = neg(x)\noutput y", {{2, 3}});
}

TEST(Simplify, LeavesAnIntegerDivisionAfterABroadcastThatMayBeEmpty) {
  expect_unchanged(passes::simplify, R"(
    x = input(i32[1])
    other = input(i32[n])
    wide = broadcast(x, [n])
    y = div(wide, wide)
    output y)");
}

TEST(Simplify, EvaluatesShapeArithmetic) {
  expect_rewrite(passes::simplify, R"(
    x = input(f32[m, n])
    shape = sizes(shape=[2], values=[m, n])
    factors = constant(i64[2]{2, 3})
    y = mul(shape, factors)
    output y)",
                 "x = input(f32[m, n])\ny = sizes(shape=[2], values=[2 * m, 3 * n])\noutput y", {{2, 5}});
}

TEST(ChannelsLast, CancelsTheTranspositionsBetweenConvolutions) {
  const std::string first = R"(
    x = input(f32[b, n, 2])
    w = input(f32[1, 1, 2, 2])
    first = conv(x, w, strides=[1], dilations=[1], before=[0], sizes=[n])
    image = reshape(first, [b, n, 2]))";
  const std::string second = R"(
    y = conv(pooled, w, strides=[1], dilations=[1], before=[0], sizes=[n])
    output y)";
  expect_rewrite(passes::keep_channels_last, first + R"(
    planes = transpose(image, [0, 2, 1])
    positive = abs(planes)
    highest = window_reduce(positive, op=max, window=[1, 1, 3], strides=[1, 1, 1], dilations=[1, 1, 1], before=[0, 0, 1], shape=[b, 2, n])
    pooled = transpose(highest, [0, 2, 1]))" + second,
                 first + R"(
    positive = abs(image)
    pooled = window_reduce(positive, op=max, window=[1, 3, 1], strides=[1, 1, 1], dilations=[1, 1, 1], before=[0, 1, 0], shape=[b, n, 2]))" +
                     second,
                 {{2, 5, 2}, {1, 1, 2, 2}});
}

TEST(ChannelsLast, LeavesOtherTranspositions) {
  expect_unchanged(passes::keep_channels_last,
                   "x = input(f32[m, n])\nturned = transpose(x, [1, 0])\ny = abs(turned)\noutput y");
}

std::string scaled_convolution(const std::string& scales) {
  return R"(
    x = input(f32[1, n, 1])
    w = constant(f32[1, 1, 1, 2]{1.0, 2.0})
    sums = conv(x, w, strides=[1], dilations=[1], before=[0], sizes=[n])
    image = reshape(sums, [1, n, 2])
    bias = constant(f32[1, 1, 2]{5.0, 6.0})
    biases = broadcast(bias, [1, n, 2])
    biased = add(image, biases)
    scale = constant(f32[1, 1, 2]{)" +
         scales + R"(})
    scales = broadcast(scale, [1, n, 2])
    y = mul(biased, scales)
    output y
  )";
}

TEST(FoldScales, MovesAScaleIntoTheWeightsAndTheBias) {
  expect_rewrite([](const Graph& graph) { return passes::fold_constants(*passes::fold_scales(graph)); },
                 scaled_convolution("3.0, -1.0"), R"(
    x = input(f32[1, n, 1])
    w = constant(f32[1, 1, 1, 2]{3.0, -2.0})
    sums = conv(x, w, strides=[1], dilations=[1], before=[0], sizes=[n])
    image = reshape(sums, [1, n, 2])
    bias = constant(f32[1, 1, 2]{15.0, -6.0})
    biases = broadcast(bias, [1, n, 2])
    y = add(image, biases)
    output y)",
                 {{1, 4, 1}});
}

TEST(FoldScales, LeavesAnInfiniteScaleAndAResultThatOthersUse) {
  expect_unchanged(passes::fold_scales, scaled_convolution("3.0, inf"));
  expect_unchanged(passes::fold_scales, scaled_convolution("3.0, -1.0") + "output image");
}

/// A convolution that pads as it reads, or one after a Pad with `fill`.
std::string padded_convolution(int channels, const std::string& fill = "") {
  const std::string count = std::to_string(channels);
  const std::string inputs = "x = input(f32[1, 9, " + count + "])\nw = input(f32[1, 3, " + count + ", 2])\n";
  if (fill.empty())
    return inputs + "y = conv(x, w, strides=[1], dilations=[1], before=[1], sizes=[9])\noutput y";
  return inputs + "fill = constant(f32[]{" + fill + R"(})
    padded = pad(x, fill, before=[0, 1, 0], after=[0, 1, 0])
    y = conv(padded, w, strides=[1], dilations=[1], before=[0], sizes=[9])
    output y)";
}

TEST(PlacePadding, AConvolutionAbsorbsOnlyAPadOfZeros) {
  expect_rewrite(passes::place_padding, padded_convolution(16, "0.0"), padded_convolution(16),
                 {{1, 9, 16}, {1, 3, 16, 2}});
  expect_unchanged(passes::place_padding, padded_convolution(16, "1.0"));
}

TEST(PlacePadding, AnImageWithFewChannelsIsPaddedFirst) {
  expect_rewrite(passes::place_padding, padded_convolution(3), padded_convolution(3, "0.0"),
                 {{1, 9, 3}, {1, 3, 3, 2}});
}

TEST(SharpenIndices, WidensAFunctionOnlyIfItsResultIsTruncated) {
  expect_rewrite(passes::sharpen_indices, R"(
    x = input(f32[n])
    power = exp(x)
    twice = add(power, power)
    y = floor(twice)
    output y)",
                 R"(
    x = input(f32[n])
    wide = cast(x, dtype=f64)
    sharp = exp(wide)
    power = cast(sharp, dtype=f32)
    twice = add(power, power)
    y = floor(twice)
    output y)",
                 {{9}});
  expect_unchanged(passes::sharpen_indices, R"(
    x = input(f32[n])
    power = exp(x)
    nearest = round(power)
    y = cast(nearest, dtype=i8)
    output y)");
}

TEST(FoldConstants, ComputesWhatNeedsNoInput) {
  expect_rewrite(fold_constants, R"(
    x = input(f32[2, 2])
    w = constant(f32[2, 2]{1.0, 2.0, 3.0, 4.0})
    turned = transpose(w, [1, 0])
    square = dot(w, turned)
    y = add(x, square)
    output y)",
                 R"(
    x = input(f32[2, 2])
    square = constant(f32[2, 2]{5.0, 11.0, 11.0, 25.0})
    y = add(x, square)
    output y)",
                 {{2, 2}});
}

TEST(FoldConstants, DoesNotBlowASmallConstantUp) {
  expect_unchanged(fold_constants, R"(
    row = constant(f32[1, 2]{1.0, 2.0})
    rows = broadcast(row, [1000000, 2])
    y = scan(rows, op=add, axis=0)
    output y)");
}

TEST(FoldConstants, ScalesAndMultipliesLargeWeights) {
  Graph graph;
  const Value weight = ops::constant(graph, counting(DType::F32, {300, 301}));
  const Value halves = ops::constant(graph, tensor_of(DType::F32, {1, 301}, std::vector<double>(301, 0.5)));
  std::vector<double> reversal(301 * 301);
  for (int i = 0; i < 301; ++i) reversal[(i * 301) + 300 - i] = 1;
  const Value reverse = ops::constant(graph, tensor_of(DType::F32, {301, 301}, reversal));
  graph.add_output({"y", graph.add(primitives::Dot(), {weight * halves, reverse}), {}});

  const std::unique_ptr<Graph> folded = passes::fold_constants(graph);
  ASSERT_EQ(folded->nodes().size(), 1);
  const std::vector<double> original = values_of(weight.as<primitives::Constant>()->value);
  std::vector<double> expected;
  for (int i = 0; i < 300 * 301; ++i) expected.push_back(original[(i / 301 * 301) + 300 - (i % 301)] / 2);
  EXPECT_EQ(values_of(reference::run(*folded, {})[0]), expected);
}

TEST(PackWeights, FoldingLeavesOnlyThePanels) {
  const std::unique_ptr<Graph> graph = parse_graph(R"(
    x = input(f32[n, 2])
    w = constant(f32[2, 3]{1.0, 2.0, 3.0, 4.0, 5.0, 6.0})
    y = dot(x, w)
    output y)");
  const std::unique_ptr<Graph> packed =
      passes::fold_constants(*passes::pack_weights(*graph, find_machine("x86-64")));
  EXPECT_THAT(to_text(*packed),
              testing::HasSubstr("constant(f32[1, 1, 2, 4]{1.0, 2.0, 3.0, 0.0, 4.0, 5.0, 6.0, 0.0})"));
  const std::vector<Tensor> inputs = small_inputs(*graph, {{5, 2}});
  EXPECT_TRUE(agree(reference::run(*packed, inputs)[0], reference::run(*graph, inputs)[0]));
}

}  // namespace
}  // namespace supple::test
