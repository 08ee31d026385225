#include "graph/text.h"
#include "runtime/fastest.h"
#include "runtime/model.h"
#include "support/random_graph.h"
#include "support/running.h"
#include "support/tensors.h"

namespace supple::test {
namespace {

TEST(OpenCl, ReportsTheFailuresOfKernelsAndOfTheHostProgram) {
  const std::unique_ptr<Graph> graph = parse_graph(R"(
    x = input(i32[n])
    at = input(i64[n])
    y = gather(x, at, axis=0)
    output y)");
  const Model model(compile(*graph, {.target = "opencl", .dump_stage = ""}).artifact);
  const auto run = [&](int64_t count, double last) {
    return model.run(std::vector{counting(DType::I32, {count}), tensor_of(DType::I64, {2}, {-1, last})});
  };
  EXPECT_EQ(message_of<InputError>([&] { run(2, 7); }), "index 7 is out of range for an axis of size 2");
  EXPECT_TRUE(message_of<InputError>([&] { run(3, 0); }).starts_with(R"(input "at": dimension 0 is 2)"));
  EXPECT_TRUE(agree(run(2, 0)[0], tensor_of(DType::I32, {2}, {1, 0})));
}

TEST(OpenCl, RunsRandomGraphs) {
  for (auto [seed, end] = seed_range(6); seed < end; ++seed) {
    SCOPED_TRACE(seed);
    const RandomGraph drawn = random_graph(seed);
    expect_matches_reference(*drawn.graph, drawn.calls, {.target = "opencl", .dump_stage = ""},
                             drawn.tolerances);
  }
}

TEST(Fastest, SettlesOnTheBestDeviceForEachSize) {
  Fastest fastest(2);
  std::vector<int> calls(2);
  // The second device has a fixed cost, a slow first call, and a tenth of the first's cost for each element.
  const auto call = [&](int64_t elements) {
    const size_t device = fastest.choose(elements);
    const double fixed = calls[device]++ == 0 ? 1e9 : 1000;
    const auto work = static_cast<double>(elements);
    fastest.record(device, elements, device == 0 ? work : fixed + (work / 10));
    return device;
  };
  for (int round = 0; round < 10; ++round) {
    for (const int64_t elements : {1000000, 10, 800, 3000}) call(elements);
  }
  EXPECT_EQ((std::vector{call(10), call(800), call(3000), call(1000000)}), (std::vector<size_t>{0, 0, 1, 1}));
}

}  // namespace
}  // namespace supple::test
