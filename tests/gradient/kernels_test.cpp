// Backward kernels, against finite differences.
#include "support/kernels.h"

#include <gmock/gmock.h>

#include "gradient/differentiate.h"
#include "graph/text.h"
#include "support/gradients.h"

namespace supple::test {
namespace {

using testing::HasSubstr;
using testing::Not;

struct Case {
  const char* name;
  const char* text;
  /// The shapes of the inputs of each call. Integers are from -1 to 1 or so, and kernels make indices of
  /// them.
  std::vector<std::vector<Integers>> calls;
};

const std::vector<Case> kCases = {
    {"RmsNorm",
     R"(def f(x: f64[M, N], w: f64[N]) -> (y: f64[M, N]) {
         s[i] += x[i, j] * x[i, j]
         y[i, j] = x[i, j] * rsqrt(s[i] / N + 1e-6) * w[j]
       })",
     {{{3, 5}, {5}}, {{0, 2}, {2}}}},
    {"OverlappingReads",
     R"(def f(x: f64[B, C, W], k: f64[F, C, R]) -> (y: f64[B, F, W - R + 1]) {
         y[b, f, w] += x[b, c, w + r] * k[f, c, r]
       })",
     {{{2, 3, 19}, {4, 3, 3}}, {{1, 1, 2}, {2, 1, 3}}}},
    {"StridedAndDilatedReads",
     R"(def f(x: f64[W], k: f64[R]) -> (y: f64[(W - 1) / 6], z: f64[(W - 1) / 6]) {
         y[w] += x[3 * w + r] * k[r]  where w in 0..(W - 1) / 6, r in 0..min(R, 4)
         z[w] += tanh(x[2 * w + 3 * r] * x[W - 1 - 2 * w])  where w in 0..(W - 1) / 6, r in 0..2
       })",
     {{{37}, {4}}, {{13}, {2}}, {{3}, {0}}}},
    {"MaxPool",
     R"(def f(x: f64[H, W]) -> (y: f64[(H - 1) / 2, (W - 1) / 2]) {
         y[i, j] max= x[2 * i + a, 2 * j + b]  where a in 0..3, b in 0..3
       })",
     {{{7, 10}}, {{1, 4}}}},
    {"MinPlusProduct",
     R"(def f(a: f64[M, K], b: f64[K, N]) -> (c: f64[M, N]) {
         c[i, j] min= a[i, k] + b[k, j]
       })",
     {{{4, 6}, {6, 5}}}},
    {"ProductOfWindows",
     R"(def f(x: f64[N]) -> (y: f64[N - 2]) {
         y[i] *= max(x[i + k], 0) * x[i] + max(x[i + k], 0)  where i in 0..N - 2, k in 0..3
       })",
     {{{24}}}},
    {"Gather",
     R"(def f(table: f64[V, D], ids: i64[N]) -> (y: f64[N, D]) {
         y[n, d] = exp(table[abs(ids[n]) % V, d]) * table[0, d]
       })",
     {{{3, 5}, {9}}, {{0, 2}, {0}}}},
    {"GuardedGather",
     R"(def f(x: f64[V], ids: i64[N]) -> (y: f64[N]) {
         y[n] = select(ids[n] >= 0 && ids[n] < V, sin(x[ids[n]]), 0)
       })",
     {{{2}, {12}}, {{0}, {3}}}},
    {"SegmentSum",
     R"(def f(x: f64[N, D], ids: i64[N], base: f64[S, D]) -> (y: f64[S, D]) {
         y[s, d] = base[s, d]
         y[abs(ids[n]) % S, d] += x[n, d] * x[n, d]
       })",
     {{{7, 3}, {7}, {4, 3}}}},
    {"SelectHidesNaN",
     R"(def f(x: f64[N]) -> (y: f64[N]) {
         y[i] = select(x[i] > 0, sqrt(x[i]) + log(x[i]), select(i > 0, x[i - 1] * x[i], 1))
       })",
     {{{17}}, {{0}}}},
    {"IrregularSubscripts",
     R"(def f(x: f64[N], a: f64[N, N]) -> (y: f64[2 * N]) {
         y[i] = x[i / 2] * x[min(i, N - 1)] + a[i / 2, i / 2] * x[(i + 1) % N]
       })",
     {{{5}, {5, 5}}}},
    {"FlattenedSubscripts",
     R"(def f(a: f64[M, N], x: f64[K]) -> (y: f64[M]) {
         y[i] += a[i, j] * x[i * N + j]  where i in 0..M, j in 0..N
       })",
     {{{3, 4}, {14}}}},
    {"Triangle",
     R"(def f(a: f64[N, N], x: f64[N]) -> (y: f64[N]) {
         y[i] += sin(a[i, j] * x[j])  where j in 0..i + 1
       })",
     {{{6, 6}, {6}}, {{0, 0}, {0}}}},
    {"Heat",
     R"(def f(u0: f64[N], source: f64[T]) -> (u: f64[N]) {
         u[i] = u0[i]
         for t in 0..T {
           u[i] = (u[i - 1] + u[i] * u[i] + u[i + 1]) / 3 + source[t]  where i in 1..N - 1
         }
       })",
     {{{9}, {5}}, {{2}, {2}}, {{4}, {0}}}},
    {"SuffixSums",
     R"(def f(x: f64[T, N], keep: f64[N]) -> (h: f64[T, N]) {
         h[T - 1, n] = x[T - 1, n]
         for t in T - 2..-1 step -1 {
           h[t, n] = keep[n] * h[t + 1, n] + x[t, n]
         }
       })",
     {{{5, 19}, {19}}, {{1, 2}, {2}}}},
    {"Recurrent",
     R"(def f(x: f64[T, H], w: f64[H, H]) -> (h: f64[H]) {
         h[i] = 0
         for t in 0..T {
           s[i] += w[i, j] * h[j]
           h[i] = tanh(s[i] + x[t, i])
         }
       })",
     {{{4, 5}, {5, 5}}}},
    {"Substitution",
     R"(def f(a: f64[N, N], b: f64[N]) -> (x: f64[N]) {
         for i in 0..N {
           x[i] = b[i]
           for j in 0..i {
             x[i] = x[i] - a[i, j] * x[j]
           }
           x[i] = x[i] / (a[i, i] + 3)
         }
       })",
     {{{5, 5}, {5}}}},
    {"TimeWarping",
     R"(def f(a: f64[N], b: f64[M]) -> (d: f64[N, M]) {
         for i in 0..N {
           for j in 0..M {
             d[i, j] = abs(a[i] - b[j]) + min(select(i > 0, d[i - 1, j], 0.5), select(j > 0, d[i, j - 1], 0.7))
           }
         }
       })",
     {{{4}, {6}}}},
    {"AnIndexThatMoves",
     R"(def f(x: f64[N], steps: f64[T]) -> (y: f64[N]) {
         y[i] = x[i]
         at = i64(0)
         for t in 0..T {
           at = (at * 2 + 1) % N
           y[at] = y[at] * steps[t]
         }
       })",
     {{{5}, {7}}}},
    {"Scheduled",
     R"(def f(a: f64[M, K], b: f64[K, N]) -> (c: f64[M, N]) {
         c[i, j] += a[i, k] * b[k, j]
       }
       schedule {
         tile j by 4 into jo, ji
         reorder jo, i, k, ji
       })",
     {{{3, 5}, {5, 9}}}},
};

int check(const Case& each, const GradientCheck& how) {
  const std::unique_ptr<Graph> graph = graph_of_kernel(each.text);
  std::vector<std::vector<Tensor>> calls;
  for (const std::vector<Integers>& shapes : each.calls)
    calls.push_back(with_real_noise(small_inputs(*graph, shapes)));
  return expect_gradient_is_right(*graph, calls, how);
}

class KernelGradient : public testing::TestWithParam<Case> {};

TEST_P(KernelGradient, MatchesFiniteDifferences) { EXPECT_GT(check(GetParam(), {}), 0); }

INSTANTIATE_TEST_SUITE_P(Cases, KernelGradient, testing::ValuesIn(kCases),
                         [](const auto& given) { return given.param.name; });

TEST(OpenCl, RunsBackwardKernels) {
  for (const size_t position : {1, 3, 7, 14}) EXPECT_GT(check(kCases[position], {1, "opencl"}), 0);
}

TEST(KernelGradient, OfWindowsGathersAndNeedsNoLoops) {
  for (const size_t position : {1, 3, 4}) {
    const std::string text = to_text(*gradient::differentiate(*graph_of_kernel(kCases[position].text), {}));
    EXPECT_THAT(text, Not(HasSubstr("loops(")));
  }
}

TEST(KernelGradient, OfALinearStencilKeepsNoStep) {
  const std::unique_ptr<Graph> graph = graph_of_kernel(R"(def f(u0: f32[N], source: f32[T]) -> (u: f32[N]) {
    u[i] = u0[i]
    for t in 0..T {
      u[i] = (u[i - 1] + u[i + 1]) / 2 + source[t]  where i in 1..N - 1
    }
  })");
  EXPECT_THAT(to_text(*gradient::differentiate(*graph, {})), Not(HasSubstr("_old")));
}

}  // namespace
}  // namespace supple::test
