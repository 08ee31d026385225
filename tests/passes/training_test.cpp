// The passes that serve a training step.
#include <gmock/gmock.h>

#include "graph/collective.h"
#include "graph/text.h"
#include "host/memory_plan.h"
#include "passes/fuse.h"
#include "passes/sum_across_ranks.h"
#include "support/running.h"

namespace supple::test {
namespace {

TEST(SumAcrossRanks, FillsBucketsInTheOrderOfReadiness) {
  const std::unique_ptr<Graph> graph = passes::sum_across_ranks(*parse_graph(R"(
    a = input(f32[2, 3])
    b = input(f32[40])
    c = input(f64[1])
    d = input(f32[4])
    e = input(f32[1])
    output e
    output d
    output c
    output b
    output a
  )"),
                                                                40);
  std::vector<std::string> exchanged;
  for (const Node& node : graph->nodes()) {
    if (Value(&node).as<primitives::AllReduce>() != nullptr) exchanged.push_back(node.type.str());
  }
  EXPECT_THAT(exchanged, testing::ElementsAre("f32[40]", "f32[10]", "f32[1]", "f64[1]"));
  expect_matches_reference(to_text(*graph), {{{2, 3}, {40}, {1}, {4}, {1}}});
}

constexpr std::string_view kUpdate = R"(
  w = input(f32[n, 40])
  m = input(f32[n, 40])
  next_m = add(m, w)
  next_w = sub(w, next_m)
  output next_m takes_over m
  output next_w takes_over w
)";

TEST(UpdatesInPlace, AreOneKernelWithNoCopy) {
  EXPECT_EQ(passes::fuse(*parse_graph(kUpdate)).steps.size(), 1);
  expect_matches_reference(kUpdate, {{{70, 40}, {70, 40}}});
}

TEST(UpdatesInPlace, KeepWhatAnotherRowStillReads) {
  expect_matches_reference(R"(
    w = input(f32[40, 40])
    m = input(f32[40, 40])
    turned = transpose(w, [1, 0])
    next_m = add(m, turned)
    next_w = sub(w, next_m)
    output next_m takes_over m
    output next_w takes_over w
  )",
                           {{{40, 40}, {40, 40}}});
}

TEST(MemoryPlan, KeepsSmallLongLivedValuesOutOfLargeSlots) {
  // Each round leaves a number behind, for the end.
  std::string text = "x0 = input(f32[500, 500])\ns0 = reduce(x0, op=add, axes=[0, 1])\n";
  constexpr int kRounds = 40;
  for (int i = 1; i <= kRounds; ++i) {
    const std::string last = "x" + std::to_string(i - 1);
    const std::string own = "x" + std::to_string(i);
    text += own + " = dot(" + last + ", x0)\nr" + std::to_string(i) + " = reduce(" + own +
            ", op=add, axes=[0, 1])\n";
  }
  for (int i = 1; i <= kRounds; ++i)
    text += "s" + std::to_string(i) + " = add(s" + std::to_string(i - 1) + ", r" + std::to_string(i) + ")\n";
  const MemoryPlan plan = plan_memory(passes::fuse(*parse_graph(text + "output s40")));
  int64_t bytes = 0;
  for (const Slot& slot : plan.at(0).slots) bytes += slot.bytes.constant().value();
  EXPECT_LT(bytes, 8'000'000);
}

}  // namespace
}  // namespace supple::test
