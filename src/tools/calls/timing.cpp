#include "tools/calls/timing.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace supple::tools {
namespace {

constexpr size_t kFewestRuns = 5;
constexpr double kWarmUpSeconds = 0.1;

/// `measure` makes each of the calls that count.
Timing time_calls(const Model& model, std::span<const Tensor> inputs, const TimingOptions& options,
                  const std::function<void()>& measure) {
  Timing timing;
  const Stopwatch warm_up;
  model.run(inputs);
  timing.first_seconds = warm_up.seconds();
  while (warm_up.seconds() < kWarmUpSeconds) model.run(inputs);

  const Stopwatch measuring;
  const auto done = [&] {
    if (options.runs > 0) return std::ssize(timing.seconds) >= options.runs;
    return timing.seconds.size() >= kFewestRuns && measuring.seconds() >= options.seconds;
  };
  while (!done()) {
    const Stopwatch call;
    measure();
    timing.seconds.push_back(call.seconds());
  }
  std::ranges::sort(timing.seconds);
  return timing;
}

}  // namespace

double Timing::percentile(double fraction) const {
  const auto rank = static_cast<size_t>(std::ceil(fraction * static_cast<double>(seconds.size())));
  return seconds[std::clamp<size_t>(rank, 1, seconds.size()) - 1];
}

double Timing::mean() const {
  return std::accumulate(seconds.begin(), seconds.end(), 0.0) / static_cast<double>(seconds.size());
}

Timing time_model(const Model& model, std::span<const Tensor> inputs, const TimingOptions& options) {
  return time_calls(model, inputs, options, [&] { model.run(inputs); });
}

StepTiming time_steps(const Model& model, std::span<const Tensor> inputs, const TimingOptions& options) {
  std::vector<std::vector<double>> calls;
  const Timing timing = time_calls(model, inputs, options,
                                   [&] { model.run(inputs, calls.emplace_back(model.steps().size())); });
  StepTiming medians = {.runs = calls.size(),
                        .call_seconds = timing.percentile(0.5),
                        .seconds = {},
                        .launches = Integers(model.steps().size())};
  model.run(inputs, {}, medians.launches);
  for (size_t step = 0; step < model.steps().size(); ++step) {
    Timing own;
    for (const std::vector<double>& call : calls) own.seconds.push_back(call[step]);
    std::ranges::sort(own.seconds);
    medians.seconds.push_back(own.percentile(0.5));
  }
  return medians;
}

}  // namespace supple::tools
