#include "gradient/backpropagate.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "gradient/composites.h"
#include "gradient/rules.h"
#include "gradient/scalar_rules.h"
#include "graph/control.h"
#include "ops/basic.h"

namespace supple::gradient {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

class Sweep {
 public:
  Sweep(Graph& graph, const Values& wrt)
      : graph_(graph), active_(find_active(graph, wrt)), gradients_(active_.size()) {}

  void add(Value value, Value gradient) {
    if (!gradient || !active_[value->id]) return;
    gradient = ops::cast(gradient, wide_type(value.dtype()));
    Value& sum = gradients_[value->id];
    sum = sum ? sum + gradient : gradient;
  }

  Values run(const Values& wrt) {
    const std::string source = graph_.source();
    for (size_t id = active_.size(); id-- > 0;) {
      const Value node(&graph_.nodes()[id]);
      if (!gradients_[id] && !seeds_.contains(node->id)) continue;
      graph_.set_source(node->source.empty() ? "" : "the gradient of " + node->source);
      try {
        pass_on(node);
      } catch (const Refusal&) {
        throw;
      } catch (const UnsupportedError& error) {
        const std::string name = node->source.empty() ? std::string(node->primitive->name()) : node->source;
        throw Refusal(fmt::format("cannot differentiate {}: {}", name, error.what()));
      }
    }
    graph_.set_source(source);
    Values found;
    for (const Value& value : wrt) found.push_back(gradients_[value->id]);
    return found;
  }

 private:
  /// Its message names the node already.
  struct Refusal : UnsupportedError {
    using UnsupportedError::UnsupportedError;
  };

  void pass_on(Value node) {
    Demand demand{node, {gradients_[node->id]}, {}};
    for (const Value& operand : node->operands) demand.wanted.push_back(active_[operand->id]);
    if (is_op(node, ScalarOp::Bitcast)) throw UnsupportedError("it reads floats as bits");
    if (std::ranges::count(demand.wanted, true) == 0) return;
    if (const auto* result = node.as<Result>()) {
      Values& seeds = seeds_[node->operands[0]->id];
      seeds.resize(std::max<size_t>(seeds.size(), result->index + 1));
      seeds[result->index] = demand.seeds[0];
      return;
    }
    if (node->primitive->role() == Role::Control) {
      demand.seeds = seeds_.at(node->id);
    } else if (const std::optional<Shortcut> shortcut = find_shortcut(node, demand.seeds[0])) {
      return add(shortcut->input, shortcut->gradient);
    }
    const Values gradients = apply_rule(demand);
    for (size_t i = 0; i < gradients.size(); ++i) add(node->operands[i], gradients[i]);
  }

  Graph& graph_;
  std::vector<bool> active_;
  Values gradients_;
  /// For a node with several results, the gradient of each.
  std::map<int, Values> seeds_;
};

}  // namespace

std::vector<bool> find_active(const Graph& graph, const Values& wrt) {
  std::vector<bool> active(graph.nodes().size());
  // Integers that hold the bits of active floats. A float that is made of them must be refused, not ignored.
  std::vector<bool> has_bits(active.size());
  for (const Value& value : wrt) active[value->id] = is_float(value.dtype());
  for (const Node& node : graph.nodes()) {
    const auto any = [&](const std::vector<bool>& marks) {
      return std::ranges::any_of(node.operands, [&](Value operand) { return marks[operand->id]; });
    };
    const auto* elementwise = Value(&node).as<Elementwise>();
    const bool is_bitcast = is_op(Value(&node), ScalarOp::Bitcast);
    const bool passes = any(active) || (is_bitcast && any(has_bits));
    if (is_float(node.type.dtype) || node.primitive->role() == Role::Control) {
      if (passes && (elementwise == nullptr || !is_stepped(elementwise->op))) active[node.id] = true;
    } else {
      has_bits[node.id] = node.type.dtype != DType::Bool && (any(has_bits) || (is_bitcast && passes));
    }
  }
  return active;
}

Values backpropagate(const Values& results, const Values& seeds, const Values& wrt) {
  if (wrt.empty()) return {};
  Sweep sweep(wrt[0].graph(), wrt);
  for (size_t i = 0; i < std::min(results.size(), seeds.size()); ++i) sweep.add(results[i], seeds[i]);
  return sweep.run(wrt);
}

Value or_zeros(Value gradient, Value value) {
  if (gradient) return gradient;
  return ops::broadcast_to(ops::scalar(value.graph(), 0, wide_type(value.dtype())), value.shape());
}

}  // namespace supple::gradient
