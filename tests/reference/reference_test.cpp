#include "reference/reference.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "graph/text.h"
#include "kernel/text.h"
#include "support/tensors.h"

namespace supple::test {
namespace {

using enum DType;
using reference::Mode;
using Values = std::vector<double>;

/// The value `y` that `lines` define.
Values result(const std::string& lines, const std::vector<Tensor>& inputs, Mode mode = Mode::Faithful) {
  return values_of(reference::run(*parse_graph(lines + "\noutput y"), inputs, mode)[0]);
}

/// The same where `x` is [[0, 1, 2], [3, 4, 5]].
Values on_matrix(const std::string& lines) {
  return result("x = input(f32[n, m])\n" + lines, {counting(F32, {2, 3})});
}

TEST(Reference, Movement) {
  EXPECT_EQ(on_matrix("y = transpose(x, [1, 0])"), (Values{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(on_matrix("t = transpose(x, [1, 0])\nr = reshape(t, [n, m])\ny = transpose(r, [1, 0])"),
            (Values{0, 4, 3, 2, 1, 5}));
  EXPECT_EQ(on_matrix("y = slice(x, [0, m - 1], [1, -2], [n, (m + 1) / 2])"), (Values{2, 0, 5, 3}));
  EXPECT_EQ(on_matrix("fill = constant(f32[]{9})\ny = pad(x, fill, [0, 1], [-1, 1])"),
            (Values{9, 0, 1, 2, 9}));
  EXPECT_EQ(on_matrix("s = reduce(x, add, [1])\ny = concat(s, x, 1)"), (Values{3, 0, 1, 2, 12, 3, 4, 5}));
  EXPECT_EQ(on_matrix("r = reshape(x, [1, n, m])\ny = pack(r, 2)"), (Values{0, 1, 3, 4, 2, 0, 5, 0}));
}

TEST(Reference, Arithmetic) {
  EXPECT_EQ(on_matrix("y = reduce(x, max, [0])"), (Values{3, 4, 5}));
  EXPECT_EQ(on_matrix("y = scan(x, add, 1)"), (Values{0, 1, 3, 3, 7, 12}));
  EXPECT_EQ(on_matrix("t = transpose(x, [1, 0])\ny = dot(x, t)"), (Values{5, 14, 14, 50}));
  EXPECT_EQ(on_matrix("y = window_reduce(x, min, [1, 2], [1, 2], [1, 1], [0, 1], [n, 2])"),
            (Values{0, 1, 3, 4}));
  EXPECT_EQ(on_matrix("r = reshape(x, [n, m, 1])\nw = constant(f32[1, 2, 1, 1]{10, 1})\n"
                      "y = conv(r, w, strides=[1], dilations=[2], before=[1], sizes=[m])"),
            (Values{1, 2, 10, 4, 35, 40}));
}

TEST(Reference, Indexing) {
  const std::string indices = "at = constant(i64[3]{-1, 0, 2})\n";
  EXPECT_EQ(on_matrix(indices + "y = gather(x, at, 1)"), (Values{2, 0, 2, 5, 3, 5}));
  const std::string updates = indices + "g = gather(x, at, 1)\nnew = scan(g, add, 1)\n";
  EXPECT_EQ(on_matrix(updates + "y = scatter(x, new, at, axis=1)"), (Values{2, 1, 4, 8, 4, 13}));
  EXPECT_EQ(on_matrix(updates + "y = scatter(x, new, at, axis=1, op=add)"), (Values{2, 1, 8, 11, 4, 23}));
  EXPECT_EQ(message_of<InputError>([&] { on_matrix(indices + "source \"node A\"\ny = gather(x, at, 0)"); }),
            "node A: index 2 is out of range for an axis of size 2");
}

TEST(Reference, ABroadcastIsDecidedAtRunTime) {
  const auto stretch = [](int64_t size) {
    return result("x = input(f32[n])\nlike = input(f32[m])\ny = broadcast(x, [m])",
                  {counting(F32, {size}), counting(F32, {3})});
  };
  EXPECT_EQ(stretch(1), (Values{0, 0, 0}));
  EXPECT_EQ(stretch(3), (Values{0, 1, 2}));
  EXPECT_EQ(message_of<InputError>([&] { stretch(2); }), "cannot broadcast [2] to [3]");
}

TEST(Reference, SizesMayBeZeroOrComeFromData) {
  EXPECT_EQ(result("x = input(f32[n, m])\ny = reduce(x, mul, [1])", {counting(F32, {2, 0})}), (Values{1, 1}));
  EXPECT_EQ(result("x = input(f32[n, m])\ny = scan(x, add, 1)", {counting(F32, {0, 3})}), Values{});
  EXPECT_EQ(
      result("x = input(i64[])\nread = read_size(x, count)\ny = iota([count])", {tensor_of(I64, {}, {3})}),
      (Values{0, 1, 2}));
}

TEST(Reference, WrongInputsAreInputErrors) {
  const auto graph = parse_graph("size n <= 4\nx = input(f32[n, n])\noutput x");
  EXPECT_NO_THROW(reference::run(*graph, {counting(F32, {4, 4})}));
  EXPECT_THROW(reference::run(*graph, {}), InputError);
  for (const Tensor& wrong :
       {counting(I32, {2, 2}), counting(F32, {2}), counting(F32, {2, 3}), counting(F32, {5, 5})}) {
    EXPECT_THROW(reference::run(*graph, {wrong}), InputError);
  }
}

TEST(Reference, FaithfulRoundsEachOperationAndWideRoundsNone) {
  const std::string lines =
      "x = input(f16[1])\none = constant(f16[1]{1})\nsum = add(x, one)\ny = sub(sum, x)";
  EXPECT_EQ(result(lines, {tensor_of(F16, {1}, {2048})}, Mode::Faithful), Values{0});
  EXPECT_EQ(result(lines, {tensor_of(F16, {1}, {2048})}, Mode::Wide), Values{1});
}

TEST(Reference, AReductionRoundsOnlyAtItsEnd) {
  const std::string lines = "x = input(f16[n])\ny = reduce(x, add, [0])";
  const Tensor ones = tensor_of(F16, {3001}, Values(3001, 1));
  EXPECT_EQ(result(lines, {ones}, Mode::Faithful), Values{3000});
  EXPECT_EQ(result(lines, {ones}, Mode::Wide), Values{3001});
}

TEST(Reference, IntegersAreExactInBothModes) {
  const std::string lines =
      "a = constant(i64[]{9007199254740993})\nb = constant(i64[]{9007199254740992})\ny = sub(a, b)";
  EXPECT_EQ(result(lines, {}, Mode::Faithful), Values{1});
  EXPECT_EQ(result(lines, {}, Mode::Wide), Values{1});
}

TEST(Reference, KernelsRunAcrossBlocksOfPoints) {
  const Kernel kernel = parse_kernel(R"(
    def differences(x: f32[n, m]) -> (y: f32[n]) {
      temporary sum: f32[n]
      sum[i] += x[i, k]  where i in 0..n, k in 0..m
      y[i] = select(0 < i, sum[i] - sum[i - 1], 9.0)  where i in 0..n
    })");
  const std::vector<Symbol> sizes = kernel.size_symbols();
  const auto outputs = reference::run(kernel, {counting(F32, {2500, 3})}, {{sizes[0], 2500}, {sizes[1], 3}});
  EXPECT_EQ(values_of(outputs[0]), Values(2500, 9));
}

TEST(Reference, OnlyWhatNeedsNoInputIsConstant) {
  const auto graph = parse_graph(R"(
    x = input(i64[n])
    fixed = iota([3])
    squares = mul(fixed, fixed)
    varying = iota([n])
    invalid = div(fixed, fixed)
  )");
  const auto value = [&](int id) { return reference::constant_value(Value(&graph->nodes()[id])); };
  EXPECT_EQ(values_of(value(2).value()), (Values{0, 1, 4}));
  EXPECT_FALSE(value(0));
  EXPECT_FALSE(value(3));
  EXPECT_EQ(message_of<ModelError>([&] { value(4); }), "integer division by zero");
}

}  // namespace
}  // namespace supple::test
