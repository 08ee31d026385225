#pragma once

#include "ops/basic.h"

// Branches and loops that the host program decides at run time.
namespace supple::ops {

/// A graph that is being built as a branch, or as the body of a loop. It knows the sizes and facts of the
/// graph around it, and the checks that it adds run only when it does.
class Region {
 public:
  explicit Region(Graph& outer);

  Graph& graph() const { return *graph_; }
  /// A value of the graph around it, as a value of this one. Constants stay constants.
  Value capture(Value outside);

  /// Ends the region. Its inputs are those added by hand, and then one for each of `captured()`.
  Body finish(const std::vector<Value>& results);
  const std::vector<Value>& captured() const { return captured_; }
  /// Whether a size has its value outside the region too.
  bool is_outer(const Dim& size) const;

 private:
  /// A copy of a value that few nodes compute from constants and sizes alone; else null.
  Value rebuild(Value outside);

  Graph& outer_;
  /// The region's own symbols are newer than this.
  Symbol start_ = Symbol::size("start");
  std::shared_ptr<Graph> graph_;
  std::vector<Value> captured_;
  std::unordered_map<int, Value> inside_;
};

/// A one-element bool or integer tensor as a size that is 1 where it is not 0. It is read at run time.
Dim read_truth(Value condition);

/// Runs `if_true` unless `condition` is 0, and else `if_false`, and returns that one's results. Both regions
/// must give the same dtypes and ranks, or it throws UnsupportedError. Sizes that differ become new symbols.
std::vector<Value> branch(Graph& graph, const Dim& condition, Region& if_true,
                          const std::vector<Value>& true_results, Region& if_false,
                          const std::vector<Value>& false_results);

/// What one step of a loop gives.
struct Step {
  /// What the next step takes. Dtypes and ranks must stay as they were; sizes may change.
  std::vector<Value> carried;
  /// The loop stacks each of these along a new first axis. Its shape must be the same at every step.
  std::vector<Value> stacked = {};
  /// The loop ends after this step if this is 0.
  Dim proceeds = 1;
};
/// Builds one step, whose `number` counts from 0. It is called again, on a new region, while sizes turn out
/// to vary.
using StepBuilder = std::function<Step(Region& region, const Dim& number, const std::vector<Value>& carried)>;

/// Runs up to `most_steps` steps. Returns the last carried values, and then the stacked ones.
/// Throws UnsupportedError if a carried value changes its dtype or rank.
std::vector<Value> repeat(Graph& graph, const Dim& most_steps, const std::vector<Value>& initial,
                          const StepBuilder& build);
/// For a loop that only its condition ends.
constexpr int64_t kEndless = int64_t{1} << 56;

/// A size below 2^56 that is new each time that it is computed, as a key for random numbers. If
/// `reproducible`, it counts from 0 when the model is loaded; otherwise it is unpredictable.
Dim draw(Graph& graph, bool reproducible);

}  // namespace supple::ops
