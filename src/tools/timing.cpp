#include "tools/timing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace supple::tools {
namespace {

constexpr size_t kFewestRuns = 5;
constexpr double kWarmUpSeconds = 0.1;

}  // namespace

double Timing::percentile(double fraction) const {
  const auto rank = static_cast<size_t>(std::ceil(fraction * static_cast<double>(seconds.size())));
  return seconds[std::clamp<size_t>(rank, 1, seconds.size()) - 1];
}

double Timing::mean() const {
  return std::accumulate(seconds.begin(), seconds.end(), 0.0) / static_cast<double>(seconds.size());
}

Timing time_model(const Model& model, std::span<const Tensor> inputs, const TimingOptions& options) {
  const auto time_call = [&] {
    const Stopwatch call;
    model.run(inputs);
    return call.seconds();
  };
  Timing timing;
  const Stopwatch warm_up;
  timing.first_seconds = time_call();
  while (warm_up.seconds() < kWarmUpSeconds) time_call();

  const Stopwatch measuring;
  const auto done = [&] {
    if (options.runs > 0) return std::ssize(timing.seconds) >= options.runs;
    return timing.seconds.size() >= kFewestRuns && measuring.seconds() >= options.seconds;
  };
  while (!done()) timing.seconds.push_back(time_call());
  std::ranges::sort(timing.seconds);

  if (options.steps) {
    timing.step_seconds.resize(model.steps().size());
    for (size_t i = 0; i < timing.seconds.size(); ++i) model.run(inputs, timing.step_seconds);
    for (double& total : timing.step_seconds) total /= static_cast<double>(timing.seconds.size());
  }
  return timing;
}

}  // namespace supple::tools
