#pragma once

#include <chrono>

#include "runtime/model.h"

namespace supple::tools {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

struct TimingOptions {
  /// How long to measure for, unless `runs` is set.
  double seconds = 1;
  int runs = 0;
};

struct Timing {
  /// The first call also pays for its memory and its threads.
  double first_seconds = 0;
  /// Each measured call, fastest first.
  std::vector<double> seconds;

  /// The time that this fraction of the calls did not exceed.
  double percentile(double fraction) const;
  double mean() const;
};

/// Warms the model up, then measures it.
Timing time_model(const Model& model, std::span<const Tensor> inputs, const TimingOptions& options);

/// Medians over a number of calls.
struct StepTiming {
  size_t runs = 0;
  double call_seconds = 0;
  /// One for each of the model's steps.
  std::vector<double> seconds;
  /// How often one call ran each: not at all in a branch that it did not take, and many times in a loop.
  Integers launches;
};

/// Warms the model up, then measures each of its steps.
StepTiming time_steps(const Model& model, std::span<const Tensor> inputs, const TimingOptions& options);

}  // namespace supple::tools
