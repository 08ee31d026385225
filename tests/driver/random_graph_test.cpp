// Compiled random graphs give what the reference gives. To try other seeds than the usual ones:
//
//     SUPPLE_TEST_SEEDS="1000 5000" build/tests/supple_tests --gtest_filter='Seeds/*'
#include "support/random_graph.h"

#include "graph/text.h"
#include "support/running.h"

namespace supple::test {
namespace {

constexpr int kSeeds = 200;

class RandomGraphTest : public testing::TestWithParam<int> {};

TEST_P(RandomGraphTest, MatchesTheReference) {
  const RandomGraph drawn = random_graph(GetParam());
  const std::vector<std::string> targets = runnable_targets();
  const std::string& target = targets[GetParam() % targets.size()];
  RecordProperty("target", target);
  SCOPED_TRACE("\n" + to_text(*rewrite(*drawn.graph), 8));
  EXPECT_NO_THROW(expect_matches_reference(*drawn.graph, drawn.calls,
                                           {.target = target, .dump_stage = "", .winograd = drawn.winograd},
                                           drawn.tolerances));
  if (GetParam() % 7 != 0) return;
  const std::string foreign = target == "aarch64" ? "x86-64-v4" : "aarch64";
  EXPECT_FALSE(compile(*drawn.graph, {.target = foreign, .dump_stage = ""}).artifact.image.empty());
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomGraphTest,
                         testing::Range(seed_range(kSeeds).first, seed_range(kSeeds).second),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace supple::test
