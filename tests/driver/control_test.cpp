// Branches and loops, from their builders down to compiled code.
#include "ops/control.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "base/interrupt.h"
#include "graph/text.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/reductions.h"
#include "runtime/model.h"
#include "support/running.h"

namespace supple::test {
namespace {

using Values = std::vector<Value>;

Value add_input(Graph& graph, const Shape& shape) {
  return graph.add(primitives::Input("x" + std::to_string(graph.inputs().size()), DType::F32, shape, false));
}

/// Through the text form, which must read back as it was.
void expect_right(Graph& graph, const Values& outputs, const std::vector<std::vector<Integers>>& calls) {
  for (const Value& output : outputs)
    graph.add_output({"y" + std::to_string(graph.outputs().size()), output});
  const std::string text = to_text(*rewrite(graph));
  EXPECT_EQ(to_text(*parse_graph(text)), text);
  expect_matches_reference(text, calls);
}

Tensor ones(const Integers& shape) {
  Tensor tensor(DType::F32, shape);
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set(i, Scalar::of_real(1));
  return tensor;
}

/// `x` through a scan, and then through a branch on the size `n`.
Value scan_and_branch(Value x, const Dim& n) {
  const Value sums = ops::cumulative(ScalarOp::Add, x, 0, false, false);
  ops::Region yes(x.graph());
  ops::Region no(x.graph());
  const Values kept = {ops::minimum(yes.capture(sums), 1)};
  return ops::branch(x.graph(), mod(n, 2), yes, kept, no,
                     {ops::maximum(ops::minimum(no.capture(sums), 2), -2)})[0];
}

TEST(Branches, ReuseTheMemoryOfEarlierOnes) {
  Graph graph;
  const Symbol n = Symbol::size("n");
  Value x = add_input(graph, {n});
  for (int layer = 0; layer < 12; ++layer) x = scan_and_branch(x, n);
  expect_right(graph, {x}, {{{6}}, {{7}}});
  CompileOptions options;
  options.dump_stage = "host";
  EXPECT_THAT(compile(graph, options).dump, testing::AllOf(testing::HasSubstr("allocate(1, "),
                                                           testing::Not(testing::HasSubstr("allocate(3, "))));
}

TEST(Branches, LeaveAnUnrelatedUpdateInPlace) {
  Graph graph;
  const Symbol n = Symbol::size("n");
  const Value cache = add_input(graph, {n});
  const Value other = add_input(graph, {n});
  const Value update = ops::narrow(other, 0, 0, 0);
  const Value places = ops::iota(graph, 0);
  graph.add_output({"kept", ops::scatter_elements(cache, places, update, 0, {}), 0});
  expect_right(graph, {scan_and_branch(other, n)}, {{{6}, {6}}, {{7}, {7}}});
  for (const ProgramStep& step : compile(graph).program.steps)
    EXPECT_TRUE(step.kernel.name != "copy" || step.outputs[0] != 0);
}

TEST(Branches, GiveSizesOfTheirOwn) {
  Graph graph;
  const Symbol n = Symbol::size("n");
  const Value x = add_input(graph, {n, 3});
  ops::Region doubles(graph);
  ops::Region keeps(graph);
  const Value twice = ops::concat({doubles.capture(x), doubles.capture(x) * 2}, 0);
  const Values results = ops::branch(graph, mod(n, 2), doubles, {twice, doubles.capture(x) + 1}, keeps,
                                     {keeps.capture(x), keeps.capture(x)});
  EXPECT_EQ(results[1].shape(), x.shape());
  expect_right(graph, {results[0] + 1, results[1]}, {{{0, 3}}, {{1, 3}}, {{4, 3}}, {{7, 3}}});
}

TEST(Branches, CheckSizesOnlyWhenTaken) {
  Graph graph;
  const Value x = add_input(graph, {Symbol::size("n")});
  ops::Region square(graph);
  ops::Region other(graph);
  const Value sum = ops::reshape(ops::reduce_sum(ops::reshape(square.capture(x), {2, 2}), {0}), {2});
  graph.add_output(
      {"y", ops::branch(graph, is_less(3, x.size(0)), square, {sum}, other, {other.capture(x)})[0]});
  const Model model(compile(graph).artifact);
  EXPECT_EQ(model.run(std::array{ones({3})})[0].count(), 3);
  EXPECT_EQ(model.run(std::array{ones({4})})[0].at(1).real, 2);
  EXPECT_THROW(model.run(std::array{ones({5})}), InputError);
}

TEST(Loops, CarryAndStack) {
  Graph graph;
  const Value x = add_input(graph, {Symbol::size("steps"), Symbol::size("batch"), 4});
  const Value weight = ops::constant(graph, ones({4, 4}));
  const Value zeros = ops::broadcast_to(ops::scalar_like(x, 0), {1, x.size(1), 4});
  const Values results =
      ops::repeat(graph, x.size(0), {zeros}, [&](ops::Region& body, const Dim& step, const Values& carried) {
        const Value next = ops::minimum(ops::matmul(carried[0], body.capture(weight)), 9) +
                           ops::narrow(body.capture(x), 0, step, 1);
        return ops::Step{{next}, {next, carried[0]}};
      });
  EXPECT_EQ(results[1].size(0), x.size(0));
  expect_right(graph, results, {{{0, 2, 4}}, {{1, 1, 4}}, {{3, 0, 4}}, {{300, 3, 4}}});
}

TEST(Loops, NestAndGrowUntilTheirDataSays) {
  Graph graph;
  const Value x = add_input(graph, {Symbol::size("n")});
  const auto append_one = [](ops::Region& body, const Dim& /*step*/, const Values& carried) {
    return ops::Step{{ops::concat({carried[0], ops::constant(body.graph(), ones({1}))}, 0)}};
  };
  const Values results =
      ops::repeat(graph, ops::kEndless, {x}, [&](ops::Region& body, const Dim& step, const Values& carried) {
        const Value longer = ops::repeat(body.graph(), step, carried, append_one)[0];
        const Value total = ops::reduce_sum(longer, {0});
        return ops::Step{{longer}, {total}, ops::read_truth(ops::less(total, 30))};
      });
  expect_right(graph, results, {{{0}}, {{1}}, {{50}}});
}

TEST(Loops, RefuseAStackWhoseShapeChanges) {
  Graph graph;
  const Value x = add_input(graph, {Symbol::size("n")});
  graph.add_output({"y", ops::repeat(graph, x.size(0), {},
                                     [&](ops::Region& body, const Dim& step, const Values& /*carried*/) {
                                       return ops::Step{{}, {ops::narrow(body.capture(x), 0, 0, step + 1)}};
                                     })[0]});
  const Model model(compile(graph).artifact);
  EXPECT_EQ(model.run(std::array{ones({1})})[0].shape(), (Integers{1, 1}));
  EXPECT_THAT([&] { model.run(std::array{ones({2})}); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("changes from 1 to 2")));
}

TEST(Loops, StopWhenInterrupted) {
  Graph graph;
  const auto idle = [](ops::Region& /*body*/, const Dim& /*step*/, const Values& carried) {
    return ops::Step{carried};
  };
  graph.add_output({"y", ops::repeat(graph, ops::kEndless, {add_input(graph, {0})}, idle)[0]});
  const Model model(compile(graph).artifact);
  const InterruptScope scope([] { throw DeviceError("stop"); });
  EXPECT_THROW(model.run(std::array{ones({0})}), DeviceError);
}

TEST(Keys, CountFromZeroOnlyIfReproducible) {
  Graph graph;
  graph.add_output({"y", ops::sizes(graph, {2}, {ops::draw(graph, true), ops::draw(graph, false)})});
  const Model model(compile(graph).artifact);
  const Tensor first = model.run({})[0];
  const Tensor second = model.run({})[0];
  EXPECT_EQ(first.at(0).integer, 0);
  EXPECT_EQ(second.at(0).integer, 1);
  EXPECT_NE(first.at(1).integer, second.at(1).integer);
}

}  // namespace
}  // namespace supple::test
