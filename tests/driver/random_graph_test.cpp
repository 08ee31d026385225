// Compiled random graphs give what the reference gives. To try other seeds than the usual ones:
//
//     SUPPLE_TEST_SEEDS="1000 5000" build/tests/supple_tests --gtest_filter='*RandomGraph*'
#include "support/random_graph.h"

#include <cstdlib>
#include <sstream>

#include "graph/text.h"
#include "support/running.h"

namespace supple::test {
namespace {

auto seeds() {
  int first = 0;
  int end = 120;
  if (const char* range = std::getenv("SUPPLE_TEST_SEEDS")) std::istringstream(range) >> first >> end;
  return testing::Range(first, end);
}

class RandomGraphTest : public testing::TestWithParam<int> {};

TEST_P(RandomGraphTest, MatchesTheReference) {
  const RandomGraph drawn = random_graph(GetParam());
  const std::vector<std::string> targets = runnable_targets();
  const std::string& target = targets[GetParam() % targets.size()];
  RecordProperty("target", target);
  SCOPED_TRACE("\n" + to_text(*rewrite(*drawn.graph), 8));
  EXPECT_NO_THROW(expect_matches_reference(*drawn.graph, drawn.calls, target, drawn.tolerances));
  if (GetParam() % 7 != 0) return;
  const std::string foreign = target == "aarch64" ? "x86-64-v4" : "aarch64";
  EXPECT_FALSE(compile(*drawn.graph, {.target = foreign, .dump_stage = ""}).artifact.image.empty());
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomGraphTest, seeds(), testing::PrintToStringParamName());

}  // namespace
}  // namespace supple::test
