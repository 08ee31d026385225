#include "onnx/loops.h"

#include "base/text.h"
#include "onnx/packing.h"
#include "onnx/regions.h"
#include "onnx/sequences.h"
#include "ops/movement.h"

namespace supple::onnx {
namespace {

constexpr int64_t kMostInlinedSteps = 1024;

/// Thrown where a step changes something in a way that no packing can hold.
struct Unsettled {
  std::string cause;
};
/// Thrown where the loop must be built again, with what the attempt has taught.
struct Relaid {};

/// Builds the steps of a plan from `first` on as one loop.
class LoopBuilder {
 public:
  LoopBuilder(NodeReader& node, const LoopPlan& plan, int64_t first)
      : node_(node), plan_(plan), first_(first), uses_(plan.uses), appended_(uses_.size()) {
    for (const Binding& binding : plan.initial) packings_.emplace_back(binding);
  }

  Iteration build() {
    while (true) {
      std::vector<Value> initial;
      for (size_t i = 0; i < uses_.size(); ++i) {
        if (uses_[i] == Use::Any) packings_[i].pack(plan_.initial[i], node_.graph(), initial);
      }
      try {
        return finish(
            ops::repeat(node_.graph(), plan_.most_steps, initial, std::bind_front(&LoopBuilder::step, this)));
      } catch (const Relaid&) {
        continue;
      }
    }
  }

 private:
  ops::Step step(ops::Region& region, const Dim& number, std::span<const Value> tensors) {
    std::vector<Binding> carried;
    for (size_t i = 0; i < uses_.size(); ++i) {
      switch (uses_[i]) {
        case Use::Any: carried.push_back(packings_[i].unpack(tensors)); break;
        case Use::Read: carried.push_back(capture(plan_.initial[i], region, true)); break;
        case Use::Append: carried.push_back(binding_of({plan_.initial[i].sequence->dtype})); break;
      }
    }
    Iteration next = plan_.step({node_, &region}, number + first_, carried);
    // A loop with no steps is built only for the types of its stacks.
    if (plan_.most_steps == 0) next.carried = carried;
    settle(next.carried, region);
    ops::Step result = {{}, {}, next.proceeds};
    for (size_t i = 0; i < uses_.size(); ++i) {
      if (uses_[i] == Use::Any) packings_[i].pack(next.carried[i], region.graph(), result.carried);
      if (uses_[i] != Use::Append) continue;
      const std::optional<ops::Ragged> items = ragged_of(*next.carried[i].sequence);
      appended_[i] = items.has_value();
      if (items) result.stacked.push_back(items->padded);
    }
    result.stacked.insert(result.stacked.end(), next.stacked.begin(), next.stacked.end());
    return result;
  }

  /// Throws unless what a step gives is laid out like what it took.
  void settle(const std::vector<Binding>& next, const ops::Region& region) {
    bool has_changed = false;
    for (size_t i = 0; i < uses_.size(); ++i) {
      if (uses_[i] == Use::Append && !can_stack(*plan_.initial[i].sequence, *next[i].sequence, region)) {
        uses_[i] = Use::Any;
        has_changed = true;
      } else if (uses_[i] == Use::Any) {
        const Packing given(next[i]);
        const std::optional<Packing> both = packings_[i].merged(given, region);
        if (!both)
          throw Unsettled{
              fmt::format("carried value {} is {}, and then {}", i, packings_[i].str(), given.str())};
        if (!both->is_like(packings_[i])) has_changed = true;
        packings_[i] = *both;
      }
    }
    if (has_changed) throw Relaid();
  }

  /// Whether the items that each step adds have one shape, and can follow the initial ones.
  static bool can_stack(const Sequence& initial, const Sequence& added, const ops::Region& region) {
    if (added.items.empty()) return true;
    const Shape shape = added.items[0].shape();
    for (const Value& item : added.items) {
      if (item.shape() != shape) return false;
    }
    for (const Dim& size : shape) {
      if (!region.is_outer(size)) return false;
    }
    if (length_of(initial) == 0) return true;
    const std::optional<ops::Ragged> before = ragged_of(initial);
    return before && before->rank() == std::ssize(shape);
  }

  Iteration finish(std::span<const Value> tensors) const {
    Iteration result = {plan_.initial};
    for (size_t i = 0; i < uses_.size(); ++i) {
      if (uses_[i] == Use::Any) result.carried[i] = packings_[i].unpack(tensors);
    }
    for (size_t i = 0; i < uses_.size(); ++i) {
      if (uses_[i] != Use::Append || !appended_[i]) continue;
      Shape shape = tensors.front().shape();
      shape[1] = shape[0] * shape[1];
      shape.erase(shape.begin());
      ops::Ragged items = ops::unstack(ops::reshape(tensors.front(), shape));
      const Sequence& initial = *plan_.initial[i].sequence;
      if (length_of(initial) != 0) items = ops::chain({*ragged_of(initial), items});
      result.carried[i] = binding_of(stacked_sequence(items));
      tensors = tensors.subspan(1);
    }
    result.stacked.assign(tensors.begin(), tensors.end());
    return result;
  }

  NodeReader& node_;
  const LoopPlan& plan_;
  int64_t first_;
  std::vector<Use> uses_;
  std::vector<Packing> packings_;
  /// Whether the loop stacks items for each sequence that is only appended to.
  std::vector<bool> appended_;
};

/// The rest of the steps as one loop, or nothing if the next one must be inlined first.
std::optional<Iteration> try_loop(NodeReader& node, const LoopPlan& plan, int64_t first) {
  const bool can_inline = first < kMostInlinedSteps && node.graph().facts().at_most(1, plan.most_steps);
  try {
    return LoopBuilder(node, plan, first).build();
  } catch (const Unsettled& change) {
    if (can_inline) return std::nullopt;
    const std::string message = fmt::format("{}, so the number of steps must be fixed, and {} at most",
                                            change.cause, kMostInlinedSteps);
    if (first == kMostInlinedSteps) throw UnsupportedError(message);
    throw Undecided(message, {}, {plan.most_steps});
  } catch (Obstructed& obstructed) {
    if (!obstructed.depends_on_step || !obstructed.obstacles.unsupported.empty()) throw;
    if (can_inline) return std::nullopt;
    obstructed.obstacles.sizes.push_back(plan.most_steps);
    throw;
  }
}

}  // namespace

Graph& Site::graph() const { return region != nullptr ? region->graph() : node.graph(); }

std::vector<Binding> Site::call(const proto::Graph& body, const std::vector<Binding>& inputs) const {
  return region != nullptr ? node.subgraphs().call(body, inputs, *region)
                           : node.subgraphs().call(body, inputs);
}

Iteration run_loop(NodeReader& node, LoopPlan plan) {
  std::vector<std::vector<Value>> stacks;
  for (int64_t done = 0;; ++done) {
    plan.most_steps = node.graph().facts().simplify(plan.most_steps);
    if (plan.most_steps == 0 && (done > 0 || !plan.stacks)) break;
    const std::optional<Iteration> rest = try_loop(node, plan, done);
    const Iteration next = rest ? *rest : plan.step({node, nullptr}, done, plan.initial);
    stacks.resize(next.stacked.size());
    for (size_t i = 0; i < stacks.size(); ++i)
      stacks[i].push_back(rest ? next.stacked[i] : ops::unsqueeze(next.stacked[i], {0}));
    plan.initial = next.carried;
    plan.most_steps = rest ? 0 : (plan.most_steps - 1) * next.proceeds;
  }
  Iteration result = {plan.initial};
  for (const std::vector<Value>& parts : stacks) result.stacked.push_back(ops::concat(parts, 0));
  return result;
}

}  // namespace supple::onnx
