// Accesses that whole vectors and shuffles stand in for. Their inputs lie against pages that fault.
#include <gtest/gtest.h>

#include "base/text.h"
#include "support/kernels.h"

namespace supple::test {
namespace {

void expect_right_everywhere(const std::string& text, const std::vector<Integers>& calls) {
  for (const std::string& target : runnable_targets()) expect_kernel_is_right(text, calls, {}, target);
}

class ShortStride : public testing::TestWithParam<std::tuple<const char*, int>> {};

TEST_P(ShortStride, IsReadAndWrittenUpToItsLastElement) {
  const auto [dtype, stride] = GetParam();
  const std::string text = fmt::format(R"(
def f(x: {0}[N], z: {0}[M], old: {0}[N]) -> (y: {0}[M], w: {0}[N]) {{
  y[i] = x[{1} * i] + z[i]
  w[j] = old[j]
  w[{1} * i] = z[i]
}})",
                                       dtype, stride);
  std::vector<Integers> calls;
  for (const int64_t count : {1, 5, 16, 17, 32, 47}) calls.push_back({((count - 1) * stride) + 1, count});
  expect_right_everywhere(text, calls);
}

INSTANTIATE_TEST_SUITE_P(Accesses, ShortStride,
                         testing::Values(std::tuple("f32", 2), std::tuple("f32", 3), std::tuple("i8", 2),
                                         std::tuple("f16", 4), std::tuple("f64", 3)));

TEST(Accesses, AStridedWindowHasVectorsAlongItsResults) {
  expect_right_everywhere(R"(
def pool(x: f32[H, W]) -> (y: f32[(H - 1) / 2, (W - 1) / 2]) {
  y[i, j] max= x[2 * i + k, 2 * j + l]  where k in 0..3, l in 0..3
})",
                          {{3, 3}, {5, 33}, {4, 36}, {7, 171}});
}

TEST(Accesses, AMaskThatLeavesHalfOfAWideVectorEmptyReadsNothingThere) {
  expect_right_everywhere(R"(
def f(x: f64[N, 4]) -> (y: f64[N, 5]) {
  y[i, j] = select(i >= 1 && j < 4, x[i - 1, j], f64(0)) + f64(1)
})",
                          {{1}, {3}});
}

TEST(Accesses, AGatherIsRightHoweverFarApartItsOffsetsLie) {
  for (const char* subscript : {"j / 2", "abs(i32(j) - 3)", "j * 17 / 16", "N - 1 - j / 3", "j * j"}) {
    const std::string text = fmt::format(R"(
def f(x: f32[3, N], places: i64[M]) -> (y: f32[3, M]) {{
  y[i, j] = x[i, min(max(places[j] * 0 + i64({}), 0), N - 1)]
}})",
                                         subscript);
    expect_right_everywhere(text, {{1, 19}, {9, 16}, {20, 41}, {64, 64}});
  }
}

}  // namespace
}  // namespace supple::test
