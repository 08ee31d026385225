#include "training/step.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "driver/gradients.h"
#include "gradient/differentiate.h"
#include "graph/control.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/reductions.h"
#include "passes/sum_across_ranks.h"
#include "training/batch_sums.h"

namespace supple::training {
namespace {

using primitives::Input;

/// `x` as a matrix whose rows are long enough for vectors, and short enough to be tasks.
Value in_rows(Value x) {
  constexpr int64_t kShortestRow = 256;
  int axis = x.rank();
  for (int64_t length = 1; axis > 0 && length < kShortestRow;) length *= x.size(--axis).constant_term();
  return ops::flatten_at(x, axis);
}

Value sum_of_all(Value x) { return ops::reshape(ops::reduce_sum(ops::reduce_sum(x, {1}), {0}), {}); }

/// Adds the optimiser to the sums of a batch.
class StepBuilder {
 public:
  StepBuilder(const Graph& sums, const StepOptions& options, const std::vector<onnx::Statistic>& statistics,
              const std::map<std::string, WeightLayout>& layouts, Step& step)
      : sums_(sums),
        options_(options),
        step_(step),
        graph_(*(step.graph = std::make_unique<Graph>(sums.facts()))) {
    for (const Value& input : sums.inputs()) {
      if (!input.as<Input>()->parameter) graph_.add(*input->primitive);
    }
    step.labels = graph_.inputs().size() - step.feeds;
    DType widest = DType::F32;
    for (const Output& output : std::span(sums.outputs()).subspan(TotalCount)) {
      const bool is_statistic = std::ranges::count(statistics, output.name, &onnx::Statistic::name) != 0;
      add_slots(output.name, layouts.at(output.name), is_statistic);
      widest = std::max(widest, output.value.dtype());
    }
    coefficients_ = graph_.add(Input(gradient::unused_label(graph_, "coefficients"), widest,
                                     {static_cast<int64_t>(std::tuple_size_v<Coefficients>)}, false));
  }

  void run() {
    // Each gradient is looked at while it is still in cache.
    std::vector<Value> is_spoilt(sums_.outputs().size());
    Value squares;
    const std::vector<Value> sums =
        copy_nodes(sums_, graph_, with_given_keys, [&](size_t position, Value sum) {
          if (position < TotalCount) return;
          graph_.set_source("the check of " + quote(sums_.outputs()[position].name));
          is_spoilt[position] = ops::is_nan(sum_of_all(in_rows(sum) * 0));
          if (!options_.clips || parameters_[position - TotalCount].is_statistic) return;
          const Value own = ops::cast(sum_of_all(in_rows(sum) * in_rows(sum)), coefficients_.dtype());
          squares = squares ? squares + own : own;
        });
    graph_.set_source("the loss");
    const Value loss = sums[LossSum] / sums[LossCount];
    graph_.add_output({"loss", loss});
    add_checks(sums, loss, is_spoilt, squares);

    graph_.set_source("the optimizer");
    const Updater updater(options_.optimizer, coefficients_, sums[LossCount], squares);
    for (size_t i = 0; i < parameters_.size(); ++i) add_update(parameters_[i], sums[TotalCount + i], updater);
  }

 private:
  struct Parameter {
    bool is_statistic;
    /// The positions among the inputs of the optimiser's state, and then of the parameter itself.
    std::vector<int> inputs;
  };

  void add_slots(const std::string& name, const WeightLayout& layout, bool is_statistic) {
    const Integers sizes = layout.stored_shape();
    Parameter& parameter = parameters_.emplace_back(Parameter{is_statistic, {}});
    std::vector<std::string_view> states = options_.optimizer.state_names();
    if (is_statistic) states.clear();
    states.emplace_back();
    for (const std::string_view state : states) {
      step_.slots.push_back({name, std::string(state), layout});
      parameter.inputs.push_back(static_cast<int>(graph_.inputs().size()));
      const std::string label =
          state.empty() ? name : gradient::unused_label(sums_, fmt::format("{}.{}", name, state));
      graph_.add(Input(label, layout.stored_dtype(), {sizes.begin(), sizes.end()}, true));
    }
  }

  /// The trainer chooses the keys of random numbers, so that a step can be repeated.
  static Value with_given_keys(Graph& into, Value old, const std::vector<Value>& /*operands*/) {
    if (draws_within(*old->primitive))
      throw UnsupportedError(old->source +
                             " draws random numbers in a body, so its training could not be resumed");
    const auto* draw = old.as<primitives::Draw>();
    if (draw == nullptr) return {};
    return into.add(
        Input(gradient::unused_label(into, draw->size.str()), DType::Bool, {0, draw->size}, false));
  }

  /// The host program reads back the number of the first fault, and stops there.
  void add_checks(const std::vector<Value>& sums, Value loss, const std::vector<Value>& is_spoilt,
                  Value squares) {
    const auto is_not_finite = [](Value x) { return ops::is_nan(x * 0); };
    std::vector<std::pair<Value, std::string>> faults = {
        {ops::greater(sums[StrayLabels], 0), "a label is negative, or not less than the number of classes"},
        {ops::equal(sums[LossCount], 0), "the batch is empty, or all its labels are ignored"},
        {is_not_finite(loss), "the loss is not finite"}};
    for (size_t i = TotalCount; i < sums.size(); ++i) {
      faults.emplace_back(is_spoilt[i],
                          fmt::format("the {} of {} is not finite",
                                      parameters_[i - TotalCount].is_statistic ? "next value" : "gradient",
                                      quote(sums_.outputs()[i].name)));
    }
    if (squares) faults.emplace_back(is_not_finite(squares), "the norm of the gradients is not finite");
    graph_.set_source("the checks of the step");
    Value first = ops::sizes(graph_, {}, {std::ssize(faults)});
    for (size_t i = faults.size(); i-- > 0;)
      first = ops::where(faults[i].first, static_cast<double>(i), first);
    const Dim number = ops::read_size(first);
    graph_.set_source("");
    for (int64_t i = 0; i < std::ssize(faults); ++i)
      graph_.facts().require_at_most(i + 1, number, faults[i].second + "; the step changed nothing");
  }

  void add_update(const Parameter& parameter, Value sum, const Updater& updater) {
    std::vector<Value> state;
    for (const int position : parameter.inputs) state.push_back(graph_.inputs()[position]);
    const Value weight = state.back();
    state.pop_back();
    const std::vector<Value> next =
        parameter.is_statistic ? std::vector{updater.mean_of(sum)} : updater.update(weight, sum, state);
    for (size_t i = 0; i < next.size(); ++i) {
      const int position = parameter.inputs[i];
      graph_.add_output({"next " + graph_.inputs()[position].as<Input>()->label, next[i], position});
    }
  }

  const Graph& sums_;
  const StepOptions& options_;
  Step& step_;
  Graph& graph_;
  std::vector<Parameter> parameters_;
  Value coefficients_;
};

}  // namespace

Step make_step(const onnx::Source& source, const StepOptions& options, BuildOptions& build) {
  const std::vector<onnx::Statistic> statistics = onnx::find_statistics(source);
  build.import.parameters = options.weights;
  for (const auto& [name, next] : statistics) {
    std::erase(build.import.parameters, name);
    build.import.parameters.push_back(name);
    build.import.exposed.push_back(next);
  }
  std::map<std::string, WeightLayout> layouts;
  std::unique_ptr<Graph> sums;
  Step step;
  // A weight that turns out to have no part in the loss becomes a constant.
  for (size_t count = 0;
       std::exchange(count, build.import.parameters.size()) != build.import.parameters.size() || !sums;) {
    const std::unique_ptr<Graph> model = choose_layouts(*import_for_gradients(source, build), layouts);
    step.feeds = model->inputs().size() - count;
    sums = make_batch_sums(*model, options.loss, statistics);
    std::erase_if(build.import.parameters, [&](const std::string& name) {
      return std::ranges::count(std::span(sums->outputs()).subspan(TotalCount), name, &Output::name) == 0;
    });
  }
  if (options.ranks > 1) sums = passes::sum_across_ranks(*sums, options.bucket_bytes);
  StepBuilder(*sums, options, statistics, layouts, step).run();
  step.recipe =
      fmt::format("a step with {}, [{}], {} {} {}", options.loss.describe(),
                  join(options.optimizer.state_names()), options.clips, options.ranks, options.bucket_bytes);
  return step;
}

}  // namespace supple::training
