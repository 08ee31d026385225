// One model, called from many threads. `make test-sanitizers` also runs these under ThreadSanitizer.
#include "runtime/model.h"

#include <mutex>
#include <thread>

#include "base/error.h"
#include "graph/text.h"
#include "support/running.h"
#include "support/tensors.h"

namespace supple::test {
namespace {

constexpr int64_t kCallers = 6;
constexpr int kCalls = 40;
constexpr int kThreadsInACall = 3;

Model shared_model(const std::string& text) {
  return Model(compile(*parse_graph(text), {}).artifact, kThreadsInACall);
}

void from_many_threads(const std::function<void(int64_t caller)>& call) {
  std::vector<std::jthread> callers;
  for (int64_t caller = 0; caller < kCallers; ++caller) {
    callers.emplace_back([&call, caller] {
      for (int number = 0; number < kCalls; ++number) call(caller);
    });
  }
}

TEST(SharedModel, ResultsPassBetweenThreads) {
  // The results are large enough that their memory is reused, once the thread that ends up with one lets go.
  const std::string text = "a = input(f32[m, k])\nb = input(f32[k, n])\nc = neg(a)\ny = dot(c, b)\noutput y";
  const Model model = shared_model(text);
  std::vector<std::vector<Tensor>> inputs;
  std::vector<Tensor> expected;
  for (int64_t caller = 0; caller < kCallers; ++caller) {
    inputs.push_back(small_inputs(*parse_graph(text), {{90 + caller, 40}, {40, 100}}));
    expected.push_back(model.run(inputs.back())[0]);
  }
  std::mutex mutex;
  std::pair<int64_t, Tensor> left_behind = {0, expected[0]};
  from_many_threads([&](int64_t caller) {
    std::pair<int64_t, Tensor> result = {caller, model.run(inputs[caller])[0]};
    {
      const std::scoped_lock lock(mutex);
      std::swap(result, left_behind);
    }
    EXPECT_TRUE(agree(result.second, expected[result.first]));
  });
}

TEST(SharedModel, ACallThatFailsLeavesTheOthersAlone) {
  const Model model =
      shared_model("x = input(f32[m, 64])\ni = input(i64[n])\ny = gather(x, i, axis=0)\noutput y");
  const Tensor indices = counting(DType::I64, {4000});
  const Tensor enough = counting(DType::F32, {4001, 64});
  const Tensor too_few = counting(DType::F32, {2000, 64});
  const Tensor expected = model.run(std::vector{enough, indices})[0];
  const auto fail = [&] { return message_of<InputError>([&] { model.run(std::vector{too_few, indices}); }); };
  const std::string message = fail();
  from_many_threads([&](int64_t caller) {
    if (caller % 2 == 0) {
      EXPECT_EQ(fail(), message);
    } else {
      const Tensor result = model.run(std::vector{enough, indices})[0];
      EXPECT_TRUE(std::equal(result.data(), result.data() + result.bytes(), expected.data()));
    }
  });
}

}  // namespace
}  // namespace supple::test
