// Kernels that reach each way of scheduling, against the reference interpreter, in memory that faults if
// overrun.
#include "support/kernels.h"

#include <gtest/gtest.h>

#include "base/text.h"
#include "graph/text.h"
#include "kernel/text.h"
#include "language/call.h"

namespace supple::test {
namespace {

constexpr Knobs kTinyTiles = {.depth = -4, .task = -14, .tile = -14, .steps = -4};

void expect_right(std::string_view text, const std::vector<Integers>& calls) {
  SCOPED_TRACE(text);
  const std::vector<std::string> targets = runnable_targets();
  expect_kernel_is_right(text, calls);
  expect_kernel_is_right(text, calls, kTinyTiles, targets[text.size() % targets.size()]);
}

std::string normalized(std::string_view text) { return to_text(language::read_kernel(text).kernel); }

TEST(Kernels, SlidingWindows) {
  const auto conv = [](std::string_view term, std::string_view sizes = "H - R + 1, W - S + 1") {
    return fmt::format(
        "def conv(x: f32[B, C, H, W], k: f32[F, C, R, S]) -> (y: f32[B, F, {}]) {{\n"
        "y[b, f, h, w] {} where r in 0..R, s in 0..S\n}}",
        sizes, term);
  };
  const std::vector<Integers> calls = {{1, 1, 1, 1, 1, 1, 1},
                                       {2, 3, 7, 23, 5, 3, 2},
                                       {1, 0, 3, 5, 2, 2, 2},
                                       {1, 70, 4, 5, 3, 3, 3},
                                       {0, 2, 3, 3, 2, 1, 1}};
  expect_right(conv("+= x[b, c, h + r, w + s] * k[f, c, r, s]"), calls);
  expect_right(conv("max= k[f, c, r, s] + x[b, c, h + r, w + s]"), calls);
  expect_right(conv("+= x[b, c, 2 * h + r, 2 * w + s] * k[f, c, r, s]", "(H - R) / 2 + 1, (W - S) / 2 + 1"),
               calls);
  expect_right(
      "def same(x: f32[C, W], k: f32[C, 3]) -> (y: f32[C, W]) {\n"
      "y[c, w] += select(w + s >= 1 && w + s <= W, x[c, w + s - 1], 0) * k[c, s]\n}",
      {{1, 1}, {3, 17}, {2, 101}});
}

TEST(Kernels, ContractionsWithAnyTerm) {
  const std::vector<Integers> calls = {{1, 1, 1}, {3, 0, 2}, {2, 19, 31}, {23, 41, 67}};
  for (const char* term : {"+= abs(x[i, k] - y[j, k])", "min= x[i, k] + y[j, k]",
                           "+= (y[j, k] - x[i, k]) * (y[j, k] - x[i, k])"})
    expect_right(fmt::format("def f(x: f32[M, K], y: f32[N, K]) -> (d: f32[M, N]) {{ d[i, j] {} }}", term),
                 calls);
  expect_right("def f(x: i32[M, K], y: i32[K, N]) -> (d: i32[N, M]) { d[j, i] += 2 * y[k, j] * x[i, k] }",
               calls);
}

TEST(Kernels, WindowsFuse) {
  expect_right(
      "def blur(x: i32[B, H, W]) -> (y: i32[B, H - 2, W]) {\n"
      "t[b, i, j] = x[b, i, j] * x[b, i, j]\n"
      "y[b, i, j] = t[b, i, j] + 2 * t[b, i + 1, j] - t[b, i + 2, j] where i in 0..H - 2\n}",
      {{1, 2, 5}, {1, 3, 0}, {3, 7, 19}, {1, 67, 5}});
  expect_right(
      "def pool(x: f32[H, W, V]) -> (y: f32[(H + 1) / 2, W, V]) {\n"
      "t[i, j, v] = x[i, j, v] + 1\n"
      "y[i, j, v] max= select(2 * i + r >= 1 && 2 * i + r <= H, t[2 * i + r - 1, j, v], -9) where r in "
      "0..3\n}",
      {{0, 3, 1}, {1, 1, 1}, {2, 3, 17}, {53, 2, 19}});
}

TEST(Kernels, DiagonalsOfADynamicProgramme) {
  expect_right(
      "def warp(cost: i32[M, N], gap: i32[K]) -> (d: i32[M + 1, N + 1], e: i32[M + 1, N + 1]) {\n"
      "d[i, j] = i32(i + j)\ne[i, j] = 0\n"
      "for i in 0..M { for j in 0..N {\n"
      "  e[i + 1, j + 1] = max(e[i + 1, j], d[i, j + 1]) - gap[j]\n"
      "  d[i + 1, j + 1] = min(min(d[i, j], d[i + 1, j]), e[i + 1, j + 1]) + cost[i, j]\n} }\n}",
      {{0, 0, 0}, {17, 33, 33}, {37, 131, 131}, {5, 7, 7}});
}

TEST(Kernels, EdgesThatClampOrWrap) {
  expect_right(
      "def f(x: i32[M, N], w: i32[T]) -> (y: i32[M, N]) {\n"
      "y[i, j] = x[i, max(j - 2, 0)] - x[i, min(j + 1, N - 1)] + x[i, j]\n"
      "for t in 0..T { y[i, j] = y[i, (j + 1) % N] + y[(i + 1) % M, (j + N - 1) % N] + w[t] }\n}",
      {{0, 0, 1}, {1, 1, 2}, {2, 2, 3}, {3, 83, 2}});
}

TEST(Kernels, TrianglesAndCollisions) {
  const std::vector<Integers> calls = {{0}, {1}, {2}, {37}};
  for (const char* body :
       {"y[i] += a[i, j] where j in 0..i + 1", "y[j] += a[i, j] where j in 0..i + 1",
        "y[i] = 1\ny[(i + j) / 2] += a[i, j] * y[j]", "s += a[i, j] where j in i..N\ny[i] = s",
        "y[i] = a[i, i]\ny[i] = y[N - 1 - i] - y[i]",
        "for i in 0..N {\ny[i] = a[i, i]\nfor j in 0..i { y[i] = y[i] - a[i, j] * y[j] }\n}"})
    expect_right(fmt::format("def f(a: i32[N, N]) -> (y: i32[N]) {{\n{}\n}}", body), calls);
}

TEST(Kernels, OverlappingWrites) {
  const std::string_view text =
      "def fold(x: i32[3, 2, H, W]) -> (y: i32[H + 2, W + 1]) {\ny[h, w] = 0\ny[h + r, w + s] += x[r, s, h, "
      "w] where h in 0..H, w in 0..W\n}";
  EXPECT_NE(normalized(text).find("x[r, s, h, w]  where h in 0..H, w in 0..W"), std::string::npos)
      << normalized(text);
  expect_right(text, {{0, 0}, {1, 1}, {7, 37}});
}

TEST(Normalisation, ALoopThatSavesMemoryStays) {
  const std::string_view text =
      "def f(x: f32[N]) -> (y: f32[N]) {\nfor i in 0..N {\nd[j] = x[i] - x[j]\ny[i] max= d[j] * d[N - 1 - "
      "j]\n}\n}";
  EXPECT_NE(normalized(text).find("temporary d: f32[N]"), std::string::npos) << normalized(text);
}

TEST(Kernels, AScheduleOfRegisterTiles) {
  expect_right(
      "def gemm(a: f32[M, K], b: f32[K, N]) -> (c: f32[M, N]) { c[i, j] += a[i, k] * b[k, j] }\n"
      "schedule {\ntile i by 3 into io, ii\ntile j by 32 into jo, ji\nreorder jo, io, k, ii, ji\n"
      "parallel jo\ncache b at jo\ncache c at io\nunroll ii\nvectorize ji\n}",
      {{0, 0, 0}, {1, 0, 1}, {6, 5, 64}, {7, 11, 67}});
  expect_right("def dot(a: f32[M, K]) -> (c: f32[M]) { c[i] += a[i, k] }\nschedule { vectorize k }",
               {{2, 0}, {3, 37}});
}

TEST(Normalisation, LoopsThatOnlyAccumulateBecomeOneContraction) {
  const std::string_view text =
      "def f(a: f32[M, K], b: f32[K, N]) -> (c: f32[M, N]) {\n"
      "for i in 0..M { for j in 0..N {\n"
      "s = 0\nfor k in 0..K { s = s + a[i, k] * b[k, j] }\nc[i, j] = s\n} }\n}";
  EXPECT_EQ(normalized(text), R"(def f(a: f32[M, K], b: f32[K, N]) -> (c: f32[M, N]) {
  temporary s: f32[M, N]
  temporary s_total: f32[M, N]
  s[i, j] = 0.0  where i in 0..M, j in 0..N
  s_total[i, j] += a[i, k] * b[k, j]  where i in 0..M, j in 0..N, k in 0..K
  s[i, j] = s[i, j] + s_total[i, j]  where i in 0..M, j in 0..N
  c[i, j] = s[i, j]  where i in 0..M, j in 0..N
}
)");
  expect_right(text, {{2, 0, 3}, {7, 5, 19}});
}

TEST(Normalisation, AStencilThroughATemporaryAlternatesBetweenTwoBuffers) {
  const std::string_view text =
      "def f(x: i32[N], w: i32[T]) -> (u: i32[N]) {\nu[i] = x[i]\nfor t in 0..T {\n"
      "v[i] = u[i - 1] + u[i + 1] + w[t]\nu[i] = v[i] where i in 1..N - 1\n}\n}";
  EXPECT_NE(normalized(text).find("u[i + 1] = u_twin[i] + u_twin[i + 2] + w[2 * t + 1]"), std::string::npos)
      << normalized(text);
  expect_right(text, {{0, 2}, {2, 1}, {3, 0}, {101, 7}, {211, 12}});
}

TEST(Normalisation, TheLastOfNoStepsNeedsNoMemory) {
  expect_right(
      "def f(x: i32[N], w: i32[T]) -> (u: i32[N], v: i32[T]) {\nu[i] = x[i]\nv[k] = w[k]\nfor t in 0..T {\n"
      "u[i] = u[i - 1] + w[t] where i in 1..N\nv[k] = v[k + 1] * 2 + v[0] where k in 0..t\n}\n}",
      {{3, 0}, {3, 1}, {5, 4}});
}

TEST(KernelNodes, SurviveTheGraphsTextForm) {
  Graph graph;
  const Value x = graph.add(primitives::Input("x", DType::I32, {Symbol::size("n")}, false));
  const std::string_view text =
      "def f(x: i32[N]) -> (y: i32[N]) {\ny[i] += x[(i + k) % N] where k in 0..3\n"
      "for t in 1..N { y[t] = y[t] + y[t - 1] }\ny[i] = y[i] + i\n}";
  graph.add_output({"y", language::call_kernel(graph, text, {x})[0]});
  expect_matches_reference(to_text(graph), {{{1}}, {{19}}});
}

}  // namespace
}  // namespace supple::test
