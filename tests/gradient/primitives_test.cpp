// The gradient of each primitive and each scalar op, against finite differences.
#include <gmock/gmock.h>

#include "base/error.h"
#include "gradient/differentiate.h"
#include "graph/collective.h"
#include "graph/text.h"
#include "graph/tiles.h"
#include "ops/activations.h"
#include "ops/control.h"
#include "ops/fourier.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/random.h"
#include "ops/reductions.h"
#include "ops/selection.h"
#include "ops/windows.h"
#include "reference/reference.h"
#include "support/gradients.h"
#include "support/tensors.h"

namespace supple::test {
namespace {

using namespace ops;         // NOLINT(google-build-using-namespace)
using namespace primitives;  // NOLINT(google-build-using-namespace)
using enum ScalarOp;
using testing::ElementsAre;
using testing::HasSubstr;
using Values = std::vector<Value>;
using Build = std::function<Value(const Values&)>;

/// A negative size is a symbol, which has that magnitude in the first call.
std::unique_ptr<Graph> graph_of(const std::vector<Integers>& shapes, const Build& build) {
  auto graph = std::make_unique<Graph>();
  std::map<int64_t, Dim> symbols;
  Values inputs;
  for (const Integers& sizes : shapes) {
    Shape shape;
    for (const int64_t size : sizes)
      shape.push_back(
          size >= 0 ? size : symbols.emplace(size, Symbol::size("n" + std::to_string(-size))).first->second);
    inputs.push_back(graph->add(Input("x" + std::to_string(inputs.size()), DType::F64, shape, false)));
  }
  graph->set_source("the node");
  graph->add_output({"y", build(inputs)});
  return graph;
}

void expect_right(const std::vector<Integers>& shapes, const Build& build,
                  std::vector<std::vector<Integers>> more_calls = {}, double low = -1, double high = 1) {
  const std::unique_ptr<Graph> graph = graph_of(shapes, build);
  for (Integers& shape : more_calls.emplace_back(shapes)) {
    for (int64_t& size : shape) size = std::abs(size);
  }
  std::vector<std::vector<Tensor>> calls;
  for (const std::vector<Integers>& call : more_calls)
    calls.push_back(with_real_noise(small_inputs(*graph, call), low, high));
  EXPECT_GE(expect_gradient_is_right(*graph, calls), std::ssize(shapes));
}

/// The gradient of the sum of the result, at a vector.
std::vector<double> gradient_at(const std::vector<double>& x, const Build& build) {
  const std::unique_ptr<Graph> graph = graph_of({{std::ssize(x)}}, [&](const Values& inputs) {
    const Value y = build(inputs);
    return reshape(reduce_sum(y, axis_range(0, y.rank())), {});
  });
  return values_of(
      reference::run(*gradient::differentiate(*graph, {}),
                     {tensor_of(DType::F64, {std::ssize(x)}, x), tensor_of(DType::F64, {}, {1})})[0]);
}

Value integers(Value beside, const Integers& shape, const std::vector<double>& values) {
  return constant(beside.graph(), tensor_of(DType::I64, shape, values));
}

TEST(Gradient, OfEveryScalarOp) {
  for (int number = 0; number < static_cast<int>(Select); ++number) {
    const auto op = static_cast<ScalarOp>(number);
    if (info(op).on_reals == nullptr || info(op).result != ScalarOpInfo::Result::Same) continue;
    SCOPED_TRACE(info(op).name);
    const double low = op == Acosh ? 1.1 : 0.1;
    const bool needs_positive = op == Acosh || op == Log || op == Sqrt || op == Pow || op == Div || op == Rem;
    expect_right(
        std::vector<Integers>(info(op).arity, {-11}), [&](const Values& x) { return elementwise(op, x); }, {},
        needs_positive ? low : -0.9, low + 0.8);
  }
  expect_right({{-9}, {-9}}, [](const Values& x) { return where(less(x[0], x[1]), x[0] * x[1], x[1]); });
}

TEST(Gradient, OfABroadcastThatOnlyACallDecides) {
  const std::unique_ptr<Graph> graph =
      graph_of({{-3, -4}, {-5, -6}}, [](const Values& x) { return x[0] * tanh(x[1]); });
  std::vector<std::vector<Tensor>> calls;
  for (const std::vector<Integers>& shapes : std::vector<std::vector<Integers>>{
           {{1, 4}, {3, 1}}, {{3, 20}, {3, 20}}, {{3, 1}, {1, 1}}, {{1, 2}, {0, 2}}})
    calls.push_back(with_real_noise(small_inputs(*graph, shapes)));
  EXPECT_EQ(expect_gradient_is_right(*graph, calls), 7);
}

TEST(Gradient, OfViews) {
  expect_right(
      {{-2, 6}, {6}},
      [](const Values& x) { return transpose(reshape(x[0] * x[1], {x[0].size(0), 2, 3}), {2, 0, 1}); },
      {{{0, 6}, {6}}});
  expect_right({{-9, 5}}, [](const Values& x) { return slice(slice(x[0], 0, 1, -2), 1, 4, 0, -2); },
               {{{2, 5}}});
  expect_right({{-4, 3}, {}}, [](const Values& x) { return pad(x[0], {1, -1}, {2, 3}, x[1]); });
  expect_right({{-4, 3}}, [](const Values& x) { return pad(x[0], {1, 0}, {2, 3}); });
  expect_right({{-4, 3}, {-2, 3}}, [](const Values& x) { return concat({x[0], x[1], x[0]}, 0); });
  expect_right({{2, -3, 5}}, [](const Values& x) { return x[0].graph().add(Pack(4), x); });
}

TEST(Gradient, OfReductionsAndScans) {
  for (const ScalarOp op : {Add, Mul, Min, Max}) {
    SCOPED_TRACE(info(op).name);
    expect_right({{-3, 4, -5}}, [&](const Values& x) { return reduce(op, x[0], {0, 2}); });
    expect_right({{-3, -5}}, [&](const Values& x) { return x[0].graph().add(Scan(op, 1), x); }, {{{2, 0}}});
    expect_right({{-3, -9}}, [&](const Values& x) {
      return x[0].graph().add(
          WindowReduce(op, {1, 3}, {1, 2}, {1, 1}, {0, 1}, {x[0].size(0), ceil_div(x[0].size(1), 2)}), x);
    });
  }
}

TEST(Gradient, OfProducts) {
  expect_right({{-2, -3, 4}, {4, 5}}, [](const Values& x) { return matmul(x[0], x[1]); },
               {{{0, 3, 4}, {4, 5}}});
  expect_right({{2, -4, -3}, {2, 5, -4}}, [](const Values& x) {
    return matmul(transpose(x[0], {0, 2, 1}), transpose(x[1], {0, 2, 1}));
  });
}

TEST(Gradient, OfConvolutions) {
  struct Form {
    int64_t groups;
    int64_t stride;
    int64_t dilation;
    int64_t before;
    int64_t after;
  };
  for (const Form& form : {Form{1, 1, 1, 1, 1}, {2, 2, 1, 0, 2}, {4, 3, 2, 3, 0}}) {
    expect_right({{-2, 4, -7, -8}, {4, 4 / form.groups, 3, 2}}, [&](const Values& x) {
      return conv(x[0], x[1], {}, form.groups,
                  {{3, 2}, {form.stride, 1}, {form.dilation, 1}, {form.before, 0}, {form.after, 1}});
    });
  }
}

TEST(Gradient, OfGathersAndScatters) {
  expect_right({{2, -4, 3}},
               [](const Values& x) { return gather(x[0], integers(x[0], {2, 2}, {1, -1, 1, 0}), 1); });
  for (const std::optional<ScalarOp> op : std::vector<std::optional<ScalarOp>>{{}, Add, Mul, Min, Max}) {
    expect_right({{2, -4, 3}, {2, 4, 3}}, [&](const Values& x) {
      return x[0].graph().add(Scatter(1, op), {x[0], x[1], integers(x[0], {4}, {3, 0, -1, 1})});
    });
  }
  expect_right({{-3, 6}},
               [](const Values& x) { return gather_elements(x[0], sorted_positions(x[0], 1, 4, true), 1); });
}

TEST(Gradient, OfTransforms) {
  expect_right({{2, -8}, {2, -8}},
               [](const Values& x) {
                 const Complex spectrum = fourier_transform({x[0], x[1]}, x[0].size(1));
                 return spectrum.real * spectrum.imaginary;
               },
               {{{2, 5}, {2, 5}}});
  expect_right({{1, 4, 4, 2}}, [](const Values& x) {
    ToTiles cut;
    cut.matrix = tensor_of(DType::F64, {3, 3}, {1, 0, 2, -1, 3, 0, 0, 1, 1});
    cut.step = 2;
    cut.before = {1, 1};
    cut.tiles = {2, 2};
    FromTiles join;
    join.matrix = tensor_of(DType::F64, {2, 3}, {1, 2, 0, 0, -1, 4});
    join.sizes = {4, 3};
    return x[0].graph().add(join, {x[0].graph().add(cut, x)});
  });
  expect_right({{5}}, [](const Values& x) { return exp(x[0].graph().add(AllReduce(), x)); });
}

TEST(Gradient, OfComposites) {
  expect_right({{-3, -5}}, [](const Values& x) { return softmax(x[0], {1}); });
  expect_right({{-3, -5}}, [](const Values& x) { return log_softmax(x[0], {0}); });
  expect_right({{-3, 5}, {5}, {5}},
               [](const Values& x) { return layer_norm(gelu(x[0]), {1}, x[1], x[2], 1e-5); });
}

TEST(Gradient, OfABranch) {
  expect_right({{-4}, {-4}},
               [](const Values& x) {
                 Graph& graph = x[0].graph();
                 Region first(graph);
                 Region second(graph);
                 const Value shorter = slice(exp(first.capture(x[0])), 0, 1, INT32_MAX);
                 const Value product = second.capture(x[0]) * second.capture(x[1]);
                 return tanh(branch(graph, is_less(x[0].size(0), 4), first, {shorter}, second, {product})[0]);
               },
               {{{3}, {3}}});
}

TEST(Gradient, OfALoop) {
  expect_right({{-4, 3}, {3, 3}, {3}},
               [](const Values& x) {
                 const Values results =
                     repeat(x[0].graph(), x[0].size(0), {x[2]},
                            [&](Region& region, const Dim& number, const Values& state) {
                              const Value row = squeeze(narrow(region.capture(x[0]), 0, number, 1), {0});
                              const Value next = tanh(matmul(state[0], region.capture(x[1])) + row);
                              return Step{{next}, {next * state[0]}};
                            });
                 return concat({unsqueeze(results[0], {0}), results[1]}, 0);
               },
               {{{0, 3}, {3, 3}, {3}}});
}

TEST(Gradient, OfLoopsThatDataEnd) {
  expect_right({{-3}, {}}, [](const Values& x) {
    return repeat(x[0].graph(), kEndless, {x[0] * x[0] + 0.1},
                  [&](Region& region, const Dim& outer, const Values& state) {
                    const Value factor = 1.5 + region.capture(x[1]) * 0.1;
                    const Value next = repeat(region.graph(), outer + 1, state,
                                              [&](Region& inner, const Dim&, const Values& own) {
                                                return Step{{own[0] * inner.capture(factor)}};
                                              })[0];
                    return Step{{next}, {}, read_truth(less(reduce_sum(next, {0}), 9))};
                  })[0];
  });
}

TEST(Gradient, IsFiniteWhereAStepOfTheFormulaIsNot) {
  EXPECT_THAT(gradient_at({-1000, 0, 1000}, [](const Values& x) { return sigmoid(x[0]); }),
              ElementsAre(0, 0.25, 0));
  EXPECT_THAT(gradient_at({-1000, 0, 1000}, [](const Values& x) { return softplus(x[0]); }),
              ElementsAre(0, 0.5, 1));
  EXPECT_THAT(gradient_at({-4, 0, 4}, [](const Values& x) { return where(greater(x[0], 0), sqrt(x[0]), 0); }),
              ElementsAre(0, 0, 0.25));
  EXPECT_THAT(gradient_at({0, 2}, [](const Values& x) { return power(x[0], scalar_like(x[0], 0)); }),
              ElementsAre(0, 0));
  EXPECT_THAT(gradient_at({-INFINITY, -INFINITY},
                          [](const Values& x) {
                            const Value weights = softmax(x[0], {0});
                            return where(is_nan(weights), 0, weights);
                          }),
              ElementsAre(0, 0));
}

TEST(Gradient, AtTiesAndZerosIsPyTorchs) {
  EXPECT_THAT(gradient_at({-1, 0, 1}, [](const Values& x) { return relu(x[0]) + abs(x[0]); }),
              ElementsAre(-1, 0, 2));
  EXPECT_THAT(gradient_at({3, 1, 3}, [](const Values& x) { return reduce_max(x[0], {0}); }),
              ElementsAre(0.5, 0, 0.5));
  EXPECT_THAT(gradient_at({3, 3, 1, 1},
                          [](const Values& x) {
                            return max_pool(reshape(x[0], {1, 1, 4}), {{2}, {2}, {1}, {0}, {0}});
                          }),
              ElementsAre(1, 0, 1, 0));
  EXPECT_THAT(gradient_at({0, 0}, [](const Values& x) { return reduce_norm(x[0], {0}, 2) + sign(x[0]); }),
              ElementsAre(0, 0));
  const Build product = [](const Values& x) { return reduce_product(x[0], {0}); };
  EXPECT_THAT(gradient_at({2, 0, 3}, product), ElementsAre(0, 6, 0));
  EXPECT_THAT(gradient_at({2, 0, 0}, product), ElementsAre(0, 0, 0));
}

TEST(Gradient, IsRefusedByName) {
  const auto refusal = [](const Build& build) {
    return message_of<UnsupportedError>([&] { gradient::differentiate(*graph_of({{-3}}, build), {}); });
  };
  EXPECT_EQ(refusal([](const Values& x) { return bitcast(bitcast(x[0], DType::I64) + 1, DType::F64); }),
            "cannot differentiate the node: it reads floats as bits");
  const auto in_loop = [&](const std::function<Value(Value)>& step) {
    return refusal([&](const Values& x) {
      return repeat(x[0].graph(), 3, x,
                    [&](Region&, const Dim&, const Values& state) { return Step{{step(state[0])}}; })[0];
    });
  };
  EXPECT_THAT(in_loop([](Value x) { return concat({x, x}, 0); }),
              HasSubstr("the node: what it carries changes its shape"));
  EXPECT_THAT(
      in_loop([](Value x) { return x * random_uniform(random_key(x.graph(), {}), x.shape(), DType::F64); }),
      HasSubstr("the node: it draws random numbers"));
}

TEST(Gradient, KeepsOneTensorForAChainOfCheapValues) {
  const std::unique_ptr<Graph> graph = graph_of(
      {{-9, 8}, {8, 8}, {8, 8}}, [](const Values& x) { return matmul(gelu(matmul(x[0], x[1])), x[2]); });
  const std::string text = to_text(*gradient::differentiate(*graph, {}));
  EXPECT_THAT(text, testing::ContainsRegex("erf\\(%[0-9]+, copy="));
  EXPECT_EQ(to_text(*parse_graph(text)), text);
}

}  // namespace
}  // namespace supple::test
