// What compiled code computes, where random graphs cannot judge it or seldom go.
#include <algorithm>
#include <bit>
#include <cmath>
#include <random>
#include <thread>

#include "base/error.h"
#include "graph/text.h"
#include "reference/reference.h"
#include "runtime/model.h"
#include "support/running.h"
#include "support/tensors.h"

namespace supple::test {
namespace {

Model model_of(const std::string& text, const std::string& target = "host", int threads = 0) {
  return Model(compile(*parse_graph(text), {.target = target, .dump_stage = ""}).artifact, threads);
}

Tensor run(const Model& model, const std::vector<Tensor>& inputs) { return model.run(inputs).front(); }

template <typename Element>
std::span<Element> elements(const Tensor& tensor) {
  return {reinterpret_cast<Element*>(tensor.data()), static_cast<size_t>(tensor.count())};
}

/// Equal in every bit, but for those that tell one NaN from another.
testing::AssertionResult identical(const Tensor& actual, const Tensor& expected) {
  for (int64_t i = 0, count = expected.count(); i < count; ++i) {
    const Scalar a = actual.at(i);
    const Scalar b = expected.at(i);
    if (a.integer == b.integer || (is_float(expected.dtype()) && std::isnan(a.real) && std::isnan(b.real)))
      continue;
    return testing::AssertionFailure() << "element " << i << " is " << a.real << ", not " << b.real;
  }
  return testing::AssertionSuccess();
}

void expect_identical_to_reference(const std::string& text, const Tensor& input) {
  const std::vector<Tensor> expected = reference::run(*parse_graph(text), {input});
  for (const std::string& target : runnable_targets())
    EXPECT_TRUE(identical(run(model_of(text, target), {input}), expected[0])) << target << "\n" << text;
}

// Vector functions.

struct Approximation {
  std::string name;
  double (*exact)(double);
  /// As loop/expand_math.h states it.
  double most_ulp;
  /// Arguments whose results are exact.
  std::vector<double> exact_at;
};

void PrintTo(const Approximation& function, std::ostream* stream) { *stream << function.name; }

double error_in_ulp(float actual, double exact) {
  const auto nearest = static_cast<float>(exact);
  if (actual == nearest || (std::isnan(actual) && std::isnan(exact))) return 0;
  if (!std::isfinite(actual) || !std::isfinite(nearest)) return INFINITY;
  return std::abs(actual - exact) / std::ldexp(1.0, std::max(std::ilogb(exact), -126) - 23);
}

class ApproximationTest : public testing::TestWithParam<Approximation> {
 protected:
  static std::string text() { return "x = input(f32[n])\ny = " + GetParam().name + "(x)\noutput y"; }
};

TEST_P(ApproximationTest, StaysWithinItsBound) {
  // An odd step reaches every exponent, and every pattern of low bits.
  constexpr std::uint32_t kStep = 4099;
  const Tensor x(DType::F32, {UINT32_MAX / kStep});
  const std::span<float> arguments = elements<float>(x);
  for (std::uint32_t i = 0; i < arguments.size(); ++i) arguments[i] = std::bit_cast<float>(i * kStep);
  for (const std::string& target : runnable_targets()) {
    const Tensor y = run(model_of(text(), target), {x});
    const std::span<float> results = elements<float>(y);
    double worst = 0;
    for (size_t i = 0; i < arguments.size(); ++i)
      worst = std::max(worst, error_in_ulp(results[i], GetParam().exact(arguments[i])));
    EXPECT_LE(worst, GetParam().most_ulp) << target;
  }
}

TEST_P(ApproximationTest, IsExactAtSpecialValuesAndWhereItSaturates) {
  std::vector<double> arguments = {0.0, -0.0, INFINITY, -INFINITY, NAN};
  arguments.insert(arguments.end(), GetParam().exact_at.begin(), GetParam().exact_at.end());
  expect_identical_to_reference(text(), tensor_of(DType::F32, {std::ssize(arguments)}, arguments));
}

INSTANTIATE_TEST_SUITE_P(
    Functions, ApproximationTest,
    testing::Values(Approximation{"exp", std::exp, 2, {88.73, 89, 1e4, 3e38, -104, -1e4, -3e38, 1e-40}},
                    Approximation{"log", std::log, 2, {1, -1, -1e-40, -3e38}},
                    Approximation{"erf", std::erf, 7, {4.5, -4.5, 10, -10, 3e38, -3e38}},
                    Approximation{"tanh", std::tanh, 7, {11, -11, 20, -20, 3e38, -3e38, 1e-40}},
                    Approximation{"expm1", std::expm1, 4, {88.73, 1e4, -20, -3e38, 1e-40, -1e-10}},
                    Approximation{"log1p", std::log1p, 4, {-1, -1.5, 1e-40, -1e-10}},
                    Approximation{"sinh", std::sinh, 4, {89.42, -89.42, 3e38, 1e-40}},
                    Approximation{"cosh", std::cosh, 4, {89.42, -3e38, 1e-40}},
                    Approximation{"asinh", std::asinh, 4, {1e-40, -1e-10}},
                    Approximation{"acosh", std::acosh, 4, {1, 0.5, -1, -3e38}},
                    Approximation{"atanh", std::atanh, 4, {1, -1, 1.5, -3e38, 1e-40}},
                    Approximation{"tan", std::tan, 4, {1e-40, 3e38}},
                    Approximation{"asin", std::asin, 4, {1, -1, 1.5, 1e-40}},
                    Approximation{"acos", std::acos, 4, {1, -1, -1.5}},
                    Approximation{"atan", std::atan, 4, {3e38, -3e38, 1e-40}}),
    testing::PrintToStringParamName());

/// The worst error of a function of two numbers, over pairs of special and of random ones.
double worst_of_pairs(const std::string& name, double (*exact)(double, double)) {
  std::vector<double> values = {0, 1, 2, 3, 0.5, 1.0000001, 1e-40, 0x1p23 + 1, 0x1p24, 3e38, INFINITY, NAN};
  std::mt19937 random(1);
  for (int i = 0; i < 100; ++i) {
    values.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(random())));
    values.push_back(static_cast<double>(random() % 4096) / 100);
  }
  std::array<std::vector<double>, 2> operands;
  for (size_t i = 0; i < 4 * values.size() * values.size(); ++i) {
    operands[0].push_back(values[i / 4 % values.size()] * (i % 2 == 0 ? 1 : -1));
    operands[1].push_back(values[i / 4 / values.size()] * (i % 4 < 2 ? 1 : -1));
  }
  const Integers shape = {std::ssize(operands[0])};
  const Tensor x = tensor_of(DType::F32, shape, operands[0]);
  const Tensor y = tensor_of(DType::F32, shape, operands[1]);
  double worst = 0;
  for (const std::string& target : runnable_targets()) {
    const Tensor z = run(
        model_of("x = input(f32[n])\ny = input(f32[n])\nz = " + name + "(x, y)\noutput z", target), {x, y});
    for (int64_t i = 0; i < z.count(); ++i) {
      const double wanted = exact(x.at(i).real, y.at(i).real);
      const bool has_sign = std::isnan(wanted) || std::signbit(wanted) == std::signbit(z.at(i).real);
      worst = std::max(worst, has_sign ? error_in_ulp(elements<float>(z)[i], wanted) : INFINITY);
    }
  }
  return worst;
}

TEST(Numerics, IntegersDivideExactlyUpToTheirLimits) {
  for (const DType dtype :
       {DType::I8, DType::U8, DType::I16, DType::U16, DType::I32, DType::U32, DType::I64}) {
    const int64_t most = highest(dtype).integer;
    // Whole vectors of the first 16 are small enough to be divided as floats.
    const int64_t small = std::min<int64_t>(most, (1 << 23) - 1);
    Integers values = {1,         2,         3,         5,         7,         11,        49,        100,
                       small / 7, small / 3, small / 2, small - 4, small - 3, small - 2, small - 1, small};
    values.insert(values.end(), {lowest(dtype).integer, -small, -7, -3, -1, 1, 3, most / 7, most / 5,
                                 most / 3, most / 2, most - 4, most - 3, most - 2, most - 1, most});
    std::array<std::vector<Scalar>, 2> operands;
    for (size_t i = 0; i < values.size() * values.size(); ++i) {
      if (values[i / values.size()] == 0) continue;
      operands[0].push_back(Scalar::of_integer(values[i % values.size()]));
      operands[1].push_back(Scalar::of_integer(values[i / values.size()]));
    }
    const Integers shape = {std::ssize(operands[0])};
    const std::string type = std::string(short_name(dtype)) + "[n])\n";
    const auto graph = parse_graph("x = input(" + type + "y = input(" + type +
                                   "q = div(x, y)\nr = rem(x, y)\noutput q\noutput r");
    for (const std::string& target : runnable_targets()) {
      expect_matches_reference(
          *graph, {{Tensor::of(dtype, shape, operands[0]), Tensor::of(dtype, shape, operands[1])}},
          {.target = target, .dump_stage = ""});
    }
  }
}

TEST(Numerics, APowerIsWithinOneUlp) { EXPECT_LE(worst_of_pairs("pow", std::pow), 1); }
TEST(Numerics, ARemainderIsExact) { EXPECT_EQ(worst_of_pairs("rem", std::fmod), 0); }

TEST(Numerics, AValueThatBecomesAnIndexIsCorrectlyRounded) {
  const Model model = model_of(R"(
    x = input(f32[3])
    logarithm = log(x)
    range = constant(f32[3]{2.7725887})
    eight = constant(f32[3]{8.0})
    fraction = div(logarithm, range)
    scaled = mul(fraction, eight)
    y = cast(scaled, dtype=i64)
    output y)");
  EXPECT_EQ(values_of(run(model, {tensor_of(DType::F32, {3}, {2, 4, 8})})), (std::vector<double>{2, 4, 6}));
}

TEST(Numerics, RewritesKeepSignedZerosInfinitiesAndNaN) {
  const Tensor x = tensor_of(DType::F32, {7}, {0.0, -0.0, INFINITY, -INFINITY, NAN, 4, -4});
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"add", "0.0"}, {"sub", "0.0"},  {"sub", "-0.0"}, {"mul", "0.0"}, {"mul", "1.0"}, {"div", "-4.0"},
      {"pow", "0.5"}, {"pow", "-0.5"}, {"pow", "-1.0"}, {"pow", "3.0"}, {"max", "1.0"}, {"min", "nan"}};
  for (const auto& [op, number] : cases) {
    expect_identical_to_reference("x = input(f32[n])\nc = constant(f32[1]{" + number +
                                      "})\nwide = broadcast(c, [n])\ny = " + op + "(x, wide)\noutput y",
                                  x);
  }
}

// 16-bit floats.

std::string cast_text(DType from, DType to) {
  return "x = input(" + std::string(short_name(from)) +
         "[n])\ny = cast(x, dtype=" + std::string(short_name(to)) + ")\noutput y";
}

Tensor every_value(DType half) {
  const Tensor bits = counting(DType::U16, {1 << 16});
  return {half, bits.shape(), bits.data(), bits.owner()};
}

/// Each value of `half`, the tie between it and the next, and the nearest values of `wide` on either side of
/// that.
Tensor rounding_edges(DType half, DType wide) {
  const std::vector<double> values = values_of(every_value(half));
  std::vector<double> edges;
  for (size_t i = 1; i + 1 < values.size(); ++i) {
    const double gap = std::isinf(values[i + 1]) ? values[i] - values[i - 1] : values[i + 1] - values[i];
    const double tie = values[i] + (gap / 2);
    edges.insert(edges.end(), {values[i], tie});
    for (const float side : {-INFINITY, INFINITY})
      edges.push_back(wide == DType::F32 ? std::nextafter(static_cast<float>(tie), side)
                                         : std::nextafter(tie, side));
  }
  return tensor_of(wide, {std::ssize(edges)}, edges);
}

TEST(Halves, EveryValueWidensExactly) {
  for (const DType half : {DType::F16, DType::BF16})
    expect_identical_to_reference(cast_text(half, DType::F32), every_value(half));
}

TEST(Halves, NarrowingRoundsOnceToNearestEven) {
  for (const DType half : {DType::F16, DType::BF16}) {
    for (const DType wide : {DType::F32, DType::F64})
      expect_identical_to_reference(cast_text(wide, half), rounding_edges(half, wide));
  }
}

TEST(Halves, SumsDoNotStall) {
  for (const std::string axis : {"0", "1"}) {
    expect_identical_to_reference(
        "x = input(bf16[m, n])\ny = reduce(x, op=add, axes=[" + axis + "])\noutput y",
        tensor_of(DType::BF16, axis == "0" ? Integers{40000, 2} : Integers{2, 40000},
                  std::vector<double>(80000, 1)));
  }
}

// Long sums.

TEST(LongSums, TheErrorDoesNotGrowWithTheLength) {
  constexpr int64_t kCount = int64_t{1} << 26;
  const Tensor tenths(DType::F32, {kCount});
  std::ranges::fill(elements<float>(tenths), 0.1F);
  const auto expect_mean = [&](const std::string& axes, const Integers& shape) {
    const Model model =
        model_of("x = input(f32[m, n])\ny = reduce(x, op=add, axes=[" + axes + "])\noutput y");
    const std::vector<double> sums = values_of(run(model, {tenths.view(shape, dense_strides(shape))}));
    for (const double sum : sums)
      EXPECT_NEAR(sum * static_cast<double>(sums.size()) / kCount, 0.1, 1e-7) << axes;
  };
  expect_mean("1", {1, kCount});
  expect_mean("0", {kCount, 1});
  expect_mean("0", {kCount / 32, 32});
  expect_mean("0, 1", {kCount / 2, 2});
}

// Outputs that take over inputs.

TEST(TakingOver, LeavesTheResultInTheInput) {
  const Model model = model_of("x = input(f32[n])\ny = add(x, x)\noutput y takes_over x");
  const Tensor x = counting(DType::F32, {3});
  EXPECT_EQ(run(model, {x}).data(), x.data());
  EXPECT_EQ(values_of(x), (std::vector<double>{0, 2, 4}));
}

TEST(TakingOver, TwoInputsCanSwap) {
  expect_matches_reference(R"(
    a = input(f32[n])
    b = input(f32[n])
    output "next a" = b takes_over a
    output "next b" = a takes_over b)",
                           {{{37}, {37}}});
}

TEST(TakingOver, AnotherArgumentInTheSameMemoryKeepsItsValues) {
  const Model model = model_of(R"(
    x = input(f32[n])
    same = input(f32[n])
    y = add(x, x)
    z = neg(same)
    output y takes_over x
    output z)");
  const Tensor x = counting(DType::F32, {3});
  const std::vector<Tensor> results = model.run(std::vector{x, x});
  EXPECT_EQ(values_of(results[0]), (std::vector<double>{0, 2, 4}));
  EXPECT_EQ(values_of(results[1]), (std::vector<double>{0, -1, -2}));
}

// Failures.

TEST(Failures, TheEarliestIsReportedAndTheModelStillWorks) {
  const Model model =
      model_of("x = input(f32[n])\nat = input(i64[m])\ny = gather(x, at, axis=0)\noutput y", "host", 3);
  const Tensor x = counting(DType::F32, {200000});
  const Tensor at = counting(DType::I64, {200000});
  for (const int64_t position : {1000, 90000, 199999})
    at.set(position, Scalar::of_integer(-300000 - position));
  EXPECT_EQ(message_of<InputError>([&] { run(model, {x, at}); }),
            "index -301000 is out of range for an axis of size 200000");
  EXPECT_TRUE(agree(run(model, {x, counting(DType::I64, {200000})}), x));
}

TEST(Failures, OnlyRealElementsCanDivideByZero) {
  const Model model = model_of(R"(
    x = input(i32[n])
    one = div(x, x)
    fill = constant(i32[]{7})
    y = pad(one, fill, before=[2], after=[1])
    output y)");
  EXPECT_EQ(values_of(run(model, {tensor_of(DType::I32, {2}, {5, -5})})),
            (std::vector<double>{7, 7, 1, 1, 7}));
  EXPECT_EQ(message_of<InputError>([&] { run(model, {counting(DType::I32, {2})}); }),
            "integer division by zero");
}

TEST(Threads, ManyCallersGetTheAnswersOfOne) {
  const std::string text = "a = input(f32[m, k])\nb = input(f32[k, n])\nc = tanh(a)\ny = dot(c, b)\noutput y";
  const Model model = model_of(text, "host", 3);
  std::vector<std::jthread> callers;
  for (int64_t caller = 0; caller < 8; ++caller) {
    const std::vector<Tensor> inputs =
        small_inputs(*parse_graph(text), {{1 + (caller * 20), 100}, {100, 90 - caller}});
    callers.emplace_back([&model, inputs, expected = run(model, inputs)] {
      for (int call = 0; call < 20; ++call) EXPECT_TRUE(agree(run(model, inputs), expected));
    });
  }
}

// Mistakes that random graphs found.

TEST(Regressions, ANarrowedTailOfOneLaneWritesOneElement) {
  expect_matches_reference("x = input(i32[17])\ny = cast(x, dtype=i8)\noutput y", {{{17}}});
  expect_matches_reference("x = input(f16[17])\ny = add(x, x)\noutput y", {{{17}}});
}

TEST(Regressions, WindowsOverNoLinesCompile) {
  expect_matches_reference(R"(
    x = input(f32[1, 3, 8])
    y = window_reduce(x, op=min, window=[3, 2, 1], strides=[2, 1, 1], dilations=[1, 1, 1], before=[-1, 2, 0], shape=[0, 5, 8])
    output y)",
                           {{{1, 3, 8}}});
}

}  // namespace
}  // namespace supple::test
