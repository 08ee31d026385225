#include "gradient/control.h"

#include <algorithm>

#include "base/error.h"
#include "graph/control.h"
#include "graph/inlining.h"
#include "ops/control.h"
#include "ops/movement.h"

namespace supple::gradient {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

void expect_repeatable(const Primitive& control) {
  if (draws_within(control))
    throw UnsupportedError("it draws random numbers in a body, which its gradient would draw anew");
}

Values captured(ops::Region& region, std::span<const Value> values) {
  Values inside;
  for (const Value& value : values) inside.push_back(region.capture(value));
  return inside;
}

/// `x` under other names for its sizes.
Value with_shape(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return x.graph().add(Slice(Shape(shape.size(), 0), Integers(shape.size(), 1), shape), {x});
}

/// The positions, from `first` on, of the operands that are wanted. Of equal ones, only the first counts.
std::vector<size_t> wanted_once(const Demand& demand, size_t first) {
  std::vector<size_t> positions;
  std::set<int> seen;
  for (size_t i = first; i < demand.wanted.size(); ++i) {
    if (demand.wanted[i] && seen.insert(demand.node->operands[i]->id).second) positions.push_back(i);
  }
  return positions;
}

Values within_branch(const Graph& body, std::span<const Value> operands, const Values& seeds,
                     const Values& wrt, ops::Region& region) {
  DimMap<Dim> sizes;
  const Values results = inline_body(body, region.graph(), captured(region, operands), sizes);
  Values own_seeds(seeds.size());
  for (size_t i = 0; i < seeds.size(); ++i) {
    if (seeds[i]) own_seeds[i] = with_shape(region.capture(seeds[i]), results[i].shape());
  }
  const Values inside = captured(region, wrt);
  Values gradients = backpropagate(results, own_seeds, inside);
  for (size_t i = 0; i < inside.size(); ++i) gradients[i] = or_zeros(gradients[i], inside[i]);
  return gradients;
}

/// The axis, if `value` is one whole layer of its operand.
std::optional<int64_t> layer_axis(Value value) {
  const auto* slice = value.as<Slice>();
  if (slice == nullptr) return std::nullopt;
  std::optional<int64_t> found;
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (slice->steps[axis] == 1 && value.size(axis) == value->operands[0].size(axis)) continue;
    if (found || value.size(axis) != 1) return std::nullopt;
    found = axis;
  }
  return found;
}

class LoopGradient {
 public:
  explicit LoopGradient(const Demand& demand)
      : loop_(*demand.node.as<While>()),
        graph_(demand.node.graph()),
        operands_(demand.node->operands),
        seeds_(demand.seeds) {
    seeds_.resize(loop_.body->outputs().size());
    for (int64_t i = 0; i < loop_.carried; ++i) {
      if (graph_.facts().simplify(loop_.body->inputs()[i].as<Input>()->shape) != operands_[i].shape())
        throw UnsupportedError(
            "what it carries changes its shape from step to step; if two sizes are always equal, give them "
            "one name with shapes=");
      if (is_float(operands_[i].dtype())) carried_.push_back(i);
    }
    const std::vector<Values> users = users_of(*loop_.body);
    // A sequence that each step reads a layer of would otherwise get a whole gradient from each.
    const auto is_read_in_layers = [&](size_t position) {
      const Value input = loop_.body->inputs()[position];
      return std::ranges::count(operands_, operands_[position]) == 1 &&
             std::ranges::count(loop_.body->outputs(), input, &Output::value) == 0 &&
             std::ranges::all_of(users[input->id], [](Value user) { return layer_axis(user).has_value(); });
    };
    for (const size_t position : wanted_once(demand, loop_.carried))
      (is_read_in_layers(position) ? layered_ : summed_).push_back(position);
  }

  Values run() {
    record();
    Values initial;
    for (const size_t i : carried_)
      initial.push_back(
          or_zeros(seeds_[i] ? with_shape(seeds_[i], operands_[i].shape()) : Value(), operands_[i]));
    for (const size_t i : summed_) initial.push_back(or_zeros({}, operands_[i]));
    const Values results =
        ops::repeat(graph_, steps_, initial, [&](ops::Region& region, const Dim& done, const Values& state) {
          return step_back(region, steps_ - 1 - done, state);
        });
    Values gradients(operands_.size());
    auto result = results.begin();
    for (const auto* list : {&carried_, &summed_}) {
      for (const size_t i : *list) gradients[i] = *result++;
    }
    for (const auto& [position, axis] : layers_) {
      const Value stack = ops::move_axis(ops::squeeze(*result++, {axis + 1}), 0, axis);
      gradients[position] =
          graph_.add(Scatter(axis, ScalarOp::Add),
                     {or_zeros(gradients[position], operands_[position]), stack, *result++});
    }
    return gradients;
  }

 private:
  /// The inputs of the body, of which `carried` are the first.
  Values inputs_of(ops::Region& region, Values carried) const {
    const Values rest = captured(region, std::span(operands_).subspan(loop_.carried));
    carried.insert(carried.end(), rest.begin(), rest.end());
    return carried;
  }

  void record() {
    const auto step = [&](ops::Region& region, const Dim& number, const Values& state) {
      DimMap<Dim> sizes = {{loop_.number, number}};
      Values next = inline_body(*loop_.body, region.graph(), inputs_of(region, state), sizes);
      next.resize(loop_.carried);
      // Even with nothing to carry, a stack must count the steps.
      return ops::Step{next, state.empty() ? Values{ops::scalar(region.graph(), 0, DType::Bool)} : state,
                       substitute(loop_.proceeds, sizes)};
    };
    const Values results =
        ops::repeat(graph_, loop_.most_steps, {operands_.begin(), operands_.begin() + loop_.carried}, step);
    steps_ = results.back().size(0);
    starts_.assign(results.begin() + loop_.carried, results.begin() + (2 * loop_.carried));
  }

  ops::Step step_back(ops::Region& region, const Dim& number, const Values& state) {
    Graph& graph = region.graph();
    const auto part_of = [&](Value stack, const Shape& shape) {
      return with_shape(ops::squeeze(ops::narrow(region.capture(stack), 0, number, 1), {0}), shape);
    };
    Values starts;
    for (const Value& stack : starts_) starts.push_back(part_of(stack, operands_[starts.size()].shape()));
    const Values inputs = inputs_of(region, starts);
    DimMap<Dim> sizes = {{loop_.number, number}};
    const Values results = inline_body(*loop_.body, graph, inputs, sizes);

    Values wrt;
    for (const auto* list : {&carried_, &summed_}) {
      for (const size_t i : *list) wrt.push_back(inputs[i]);
    }
    layers_.clear();
    for (const size_t i : layered_) {
      for (const Node& node : graph.nodes()) {
        if (node.operands != Values{inputs[i]}) continue;
        wrt.emplace_back(&node);
        layers_.emplace_back(i, layer_axis(wrt.back()).value());
      }
    }
    Values seeds(results.size());
    for (size_t i = 0; i < carried_.size(); ++i) seeds[carried_[i]] = state[i];
    for (size_t i = loop_.carried; i < results.size(); ++i) {
      if (seeds_[i]) seeds[i] = part_of(seeds_[i], results[i].shape());
    }

    const Values gradients = backpropagate(results, seeds, wrt);
    ops::Step step;
    for (size_t i = 0; i < wrt.size(); ++i) {
      const Value gradient = or_zeros(gradients[i], wrt[i]);
      if (i < state.size()) {
        step.carried.push_back(i < carried_.size() ? gradient : state[i] + gradient);
        continue;
      }
      const Dim start = wrt[i].as<Slice>()->starts[layers_[i - state.size()].second];
      step.stacked.insert(step.stacked.end(), {gradient, ops::sizes(graph, {}, {start})});
    }
    return step;
  }

  const While& loop_;
  Graph& graph_;
  Values operands_;
  Values seeds_;
  /// The positions of the floats that are carried, and of the other operands that are wanted.
  std::vector<size_t> carried_;
  std::vector<size_t> summed_;
  std::vector<size_t> layered_;
  /// For each layer that a step reads, its operand and its axis.
  std::vector<std::pair<size_t, int64_t>> layers_;
  Dim steps_;
  /// For each carried value, what every step started from.
  Values starts_;
};

}  // namespace

Values of_branch(const Demand& demand) {
  const If& choice = *demand.node.as<If>();
  expect_repeatable(choice);
  Graph& graph = demand.node.graph();
  const std::span operands = demand.node->operands;
  const std::vector<size_t> positions = wanted_once(demand, 0);
  Values wrt;
  for (const size_t i : positions) wrt.push_back(operands[i]);
  const size_t count = choice.if_true->inputs().size();
  ops::Region if_true(graph);
  const Values first = within_branch(*choice.if_true, operands.first(count), demand.seeds, wrt, if_true);
  ops::Region if_false(graph);
  const Values second = within_branch(*choice.if_false, operands.subspan(count), demand.seeds, wrt, if_false);
  const Values results = ops::branch(graph, choice.condition, if_true, first, if_false, second);
  Values gradients(operands.size());
  for (size_t i = 0; i < positions.size(); ++i)
    gradients[positions[i]] = with_shape(results[i], wrt[i].shape());
  return gradients;
}

Values of_loop(const Demand& demand) {
  expect_repeatable(*demand.node->primitive);
  return LoopGradient(demand).run();
}

}  // namespace supple::gradient
