#include "passes/padding_analysis.h"

#include <algorithm>

#include "base/error.h"
#include "ops/basic.h"
#include "passes/padding_proofs.h"
#include "passes/views.h"

namespace supple::passes::padding {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

/// The most steps between attention scores and their softmax in which masks are looked for.
constexpr int kMostMaskSteps = 8;

bool is_zero(Value value) {
  const std::optional<Scalar> scalar = uniform_value(value);
  return scalar && convert(*scalar, value.dtype(), DType::F64).real == 0;
}

/// The axis that `value` takes the maximum of, if that is all it does.
std::optional<int64_t> maximum_axis(Value value) {
  const auto* reduce = value.as<Reduce>();
  const bool matches = reduce != nullptr && reduce->op == ScalarOp::Max && reduce->axes.size() == 1;
  return matches && is_float(value.dtype()) ? std::optional(reduce->axes[0]) : std::nullopt;
}

[[noreturn]] void refuse(Value node) {
  std::string reason = "it moves or combines elements across the positions or sequences of the batch";
  if (node->primitive->role() == Role::Control) {
    reason = "it is a branch or a loop, whose body may use any position";
  } else if (maximum_axis(node)) {
    reason =
        "it takes a softmax or a maximum over positions, and the mask does not lower the padded ones by "
        "10000 or more";
  } else if (node.as<Reduce>() != nullptr || node.as<Dot>() != nullptr) {
    reason = "it combines positions or sequences, and the mask does not give the padded ones a weight of 0";
  }
  throw UnsupportedError(node->source + ": padded positions can reach real ones here, so padding_mask " +
                         "cannot skip them: " + reason);
}

class Planner {
 public:
  Planner(Graph& graph, Value mask)
      : graph_(graph),
        mask_(mask),
        grid_{mask.size(0), mask.size(1)},
        plans_(graph.nodes().size()),
        origins_(graph.nodes().size()),
        proofs_(mask) {}

  std::vector<ValuePlan> run() {
    for (size_t id = 0; id < plans_.size(); ++id) {
      const Value node(&graph_.nodes()[id]);
      graph_.set_source(node->source);
      plan(node);
    }
    // Padded positions come back as zeros even where nothing was skipped on the way.
    for (const Output& output : graph_.outputs()) {
      std::vector<Tokens>& tokens = plans_[output.value->id].tokens;
      const std::optional<TokenAxes> axes = axes_by_shape(output.value);
      if (tokens.empty() && axes) tokens.push_back({*axes, Fill::Kept});
    }
    plans_.resize(graph_.nodes().size());
    return std::move(plans_);
  }

 private:
  /// The furthest that a value is from the inputs that have an element for each token.
  enum class Origin : std::uint8_t { Elsewhere, TokenInputs, Tokens };

  const std::vector<Tokens>& tokens_of(Value value) const { return plans_[value->id].tokens; }

  Fill fill_of(Value value, const TokenAxes& axes) const {
    const auto found = std::ranges::find(tokens_of(value), axes, &Tokens::axes);
    return found == tokens_of(value).end() ? Fill::Kept : found->fill;
  }

  /// Where the tokens of a value lie, judged by its sizes. A fixed length could equal some other size by
  /// chance, so it is trusted only near the inputs.
  std::optional<TokenAxes> axes_by_shape(Value value) const {
    if (origins_[value->id] == Origin::Tokens && grid_.length.is_constant()) return std::nullopt;
    return origins_[value->id] == Origin::Elsewhere ? std::nullopt : grid_.leading_axes(value.shape());
  }

  void plan(Value node) {
    Origin& origin = origins_[node->id];
    if (node.as<Input>() != nullptr && node != mask_ && grid_.leading_axes(node.shape()))
      origin = Origin::TokenInputs;
    for (const Value& operand : node->operands) origin = std::max(origin, origins_[operand->id]);

    for (size_t operand = 0; operand < node->operands.size(); ++operand) {
      for (const Tokens& tokens : tokens_of(node->operands[operand])) carry(node, operand, tokens);
    }
    ValuePlan& plan = plans_[node->id];
    for (Tokens& tokens : plan.tokens) {
      if (node.as<Elementwise>() != nullptr) tokens.fill = elementwise_fill(node, tokens);
    }
    if (const std::optional<TokenAxes> axes = starts_skipping(node)) {
      plan = {.tokens = {{*axes}}, .packed = true};
    } else {
      plan.packed = stays_packed(node);
    }
    if (!plan.tokens.empty()) origin = Origin::Tokens;
  }

  /// Brings one entry of an operand's tokens into the plan of `node`.
  void carry(Value node, size_t operand, Tokens tokens) {
    const std::optional<TokenAxes> axes = grid_.follow(tokens.axes, node, operand);
    if (!axes) {
      if (tokens.fill == Fill::Skipped && !ignores_padding(node, operand, tokens.axes)) refuse(node);
      return;
    }
    if (tokens.fill == Fill::Zero && node->primitive->role() != Role::View) tokens.fill = Fill::Kept;
    // A skipped index must stay in range.
    if (node.as<Gather>() != nullptr && operand != 0) plans_[node->operands[operand]->id].cleared = true;
    add_tokens(node, {*axes, tokens.fill});
  }

  void add_tokens(Value node, const Tokens& tokens) {
    std::vector<Tokens>& all = plans_[node->id].tokens;
    const auto known = std::ranges::find(all, tokens.axes, &Tokens::axes);
    if (known == all.end()) {
      all.push_back(tokens);
    } else if (tokens.fill == Fill::Skipped) {
      known->fill = Fill::Skipped;
    }
  }

  bool is_linear_layer(Value node) const {
    return node.as<Dot>() != nullptr && node->operands[1].rank() == 2 && tokens_of(node->operands[1]).empty();
  }

  /// Skipping starts where tokens get their features. Integer work before that, such as the running sum that
  /// numbers positions, is cheap and stays as it is.
  std::optional<TokenAxes> starts_skipping(Value node) const {
    const std::vector<Tokens>& tokens = tokens_of(node);
    const bool is_linear = is_linear_layer(node);
    if (is_linear && tokens.size() == 1 && tokens_of(node->operands[0]).size() == 1) return tokens[0].axes;
    const auto* gather = node.as<Gather>();
    const bool is_embedding = gather != nullptr && gather->axis == 0 && node->operands[1].rank() >= 2;
    const bool has_tokens =
        std::ranges::any_of(node->operands, [&](Value operand) { return !tokens_of(operand).empty(); });
    if (has_tokens || !is_float(node.dtype()) || node.rank() < 3) return std::nullopt;
    return is_linear || is_embedding || node.as<Input>() != nullptr ? axes_by_shape(node) : std::nullopt;
  }

  /// Work on single tokens stays packed. What comes out of attention is packed by the next linear layer.
  bool stays_packed(Value node) const {
    const std::vector<Tokens>& tokens = tokens_of(node);
    if (tokens.size() != 1 || tokens[0].fill != Fill::Skipped || node.as<Dot>() != nullptr) return false;
    bool any_packed = false;
    for (size_t i = 0; i < node->operands.size(); ++i) {
      const ValuePlan& from = plans_[node->operands[i]->id];
      any_packed |= from.packed;
      for (const Tokens& each : from.tokens) {
        if (grid_.follow(each.axes, node, i) != tokens[0].axes) return false;
      }
    }
    return any_packed;
  }

  bool vanishes(Value value, const TokenAxes& axes) {
    if (!tokens_of(value).empty()) return fill_of(value, axes) == Fill::Zero;
    return is_zero(value) || proofs_.at_padding(value, axes) == 0;
  }

  /// Whether `factor` is 0 at padding, so that `other` does not matter there.
  bool cancels(Value factor, const TokenAxes& axes, Value other) {
    if (!vanishes(factor, axes)) return false;
    plans_[other->id].cleared = true;
    return true;
  }

  Fill elementwise_fill(Value node, const Tokens& tokens) {
    const std::vector<Value>& x = node->operands;
    const TokenAxes& axes = tokens.axes;
    if (is_op(node, ScalarOp::Select) && tokens_of(x[0]).empty()) {
      if (const std::optional<double> condition = proofs_.at_padding(x[0], axes)) {
        const Value chosen = x[*condition != 0 ? 1 : 2];
        return vanishes(chosen, axes) ? Fill::Zero : fill_of(chosen, axes);
      }
    }
    if (is_op(node, ScalarOp::Exp) && is_hidden_weight(node, axes)) return Fill::Zero;
    if (tokens.fill == Fill::Skipped) {
      const bool masks =
          is_op(node, ScalarOp::Mul) && (cancels(x[0], axes, x[1]) || cancels(x[1], axes, x[0]));
      return masks ? Fill::Zero : Fill::Skipped;
    }
    bool zero = false;
    if (is_op(node, ScalarOp::Mul)) zero = vanishes(x[0], axes) || vanishes(x[1], axes);
    if (is_op(node, ScalarOp::Select)) zero = vanishes(x[1], axes) && vanishes(x[2], axes);
    if (is_op(node, ScalarOp::Div) || (is_op(node, ScalarOp::Cast) && is_float(node.dtype())))
      zero = vanishes(x[0], axes);
    return zero ? Fill::Zero : Fill::Kept;
  }

  /// Whether `node`, which does not keep these tokens apart, is right all the same.
  bool ignores_padding(Value node, size_t operand, const TokenAxes& axes) {
    const Value from = node->operands[operand];
    if (node.as<Dot>() != nullptr) return has_no_weight(node, operand, axes);
    if (const std::optional<int64_t> axis = maximum_axis(node)) return is_hidden(from, *axis, axes, node);
    if (!picks_positions(node, axes)) return false;
    proofs_.require_real(node, axes);
    return true;
  }

  /// Whether a product sums over positions, with the other operand 0 at the padded ones.
  bool has_no_weight(Value dot, size_t operand, const TokenAxes& axes) {
    const Value other = dot->operands[1 - operand];
    const int64_t last = dot.rank() - 1;
    const bool shares_batch = grid_.batch == 1 || axes.sequence.axis < last - 1;
    if (dot->operands[1].rank() != dot.rank() || !shares_batch) return false;
    if (axes.position.axis != (operand == 0 ? last : last - 1)) return false;
    const Digit position{operand == 0 ? last - 1 : last, axes.position.stride};
    return cancels(other, grid_.axes(axes.sequence, position), dot->operands[operand]);
  }

  /// Whether `node` takes a few positions, as a pooler takes the first. A longer run would hold padding in
  /// nearly every call, so it is better refused at once.
  bool picks_positions(Value node, const TokenAxes& axes) const {
    const Value from = node->operands[0];
    if (tokens_of(from).size() != 1) return false;
    if (node.as<Slice>() != nullptr) return node.size(axes.position.axis) == 1;
    if (node.as<Gather>() == nullptr) return false;
    const auto is_exact = [&](Value index) { return tokens_of(index).empty(); };
    const Shape shape = node->operands[1].shape();
    return std::ranges::all_of(std::span(node->operands).subspan(1), is_exact) &&
           std::ranges::count(shape, grid_.length) == 0;
  }

  /// Whether `power` is the `exp(x - max(x))` of a softmax that hides the padded keys.
  bool is_hidden_weight(Value power, const TokenAxes& key) {
    const Value shifted = power->operands[0];
    if (!is_op(shifted, ScalarOp::Sub) || shifted->operands[1].as<Broadcast>() == nullptr) return false;
    const Value maximum = shifted->operands[1]->operands[0];
    const std::optional<int64_t> axis = maximum_axis(maximum);
    return axis && maximum->operands[0] == shifted->operands[0] &&
           is_hidden(shifted->operands[0], *axis, key, power);
  }

  /// Whether `scores` are far lower at padded keys than at some real key along `axis`, for each real query.
  /// If so, `user` relies on it, and gives up the rows of padded queries: those may have every key masked.
  bool is_hidden(Value scores, int64_t axis, const TokenAxes& key, Value user) {
    if (key.position.axis != axis || scores.size(axis) != grid_.length) return false;
    std::vector<TokenAxes> queries;
    for (const Tokens& tokens : tokens_of(scores)) {
      if (tokens.axes == key) continue;
      if (tokens.axes.position.axis == axis || tokens.axes.sequence.axis == axis) return false;
      queries.push_back(tokens.axes);
    }
    if (!proofs_.hides_padding(mask_term(scores, kMostMaskSteps), key, queries)) return false;
    for (const TokenAxes& query : queries) add_tokens(user, {query, Fill::Skipped});
    return true;
  }

  /// `value` with the scores in it replaced by 0, which leaves what the masks add. It goes only through steps
  /// that change no more than the scores do.
  Value mask_term(Value value, int steps) {
    using enum ScalarOp;
    if (tokens_of(value).empty()) return value;
    const bool passes = is_op(value, Add) || is_op(value, Sub) || is_op(value, Max) ||
                        (is_op(value, Cast) && is_float(value->operands[0].dtype())) ||
                        (is_op(value, Select) && tokens_of(value->operands[0]).empty()) ||
                        value.as<Reshape>() != nullptr || value.as<Transpose>() != nullptr;
    if (!passes || steps == 0) {
      keep_finite(value);
      return ops::broadcast_to(ops::scalar_like(value, 0), value.shape());
    }
    std::vector<Value> operands;
    for (const Value& operand : value->operands) operands.push_back(mask_term(operand, steps - 1));
    return graph_.add(*value->primitive, operands);
  }

  /// Clearing the operands of a product costs nothing if they are packed, and leaves attention in one piece.
  void keep_finite(Value scores) {
    while ((is_op(scores, ScalarOp::Mul) || is_op(scores, ScalarOp::Div)) &&
           uniform_source(scores->operands[1]))
      scores = scores->operands[0];
    if (scores.as<Dot>() == nullptr) {
      plans_[scores->id].cleared = true;
      return;
    }
    for (const Value& operand : scores->operands) plans_[operand->id].cleared = true;
  }

  Graph& graph_;
  Value mask_;
  Grid grid_;
  std::vector<ValuePlan> plans_;
  std::vector<Origin> origins_;
  /// Last, because it adds nodes that need no plan.
  MaskProofs proofs_;
};

}  // namespace

std::vector<ValuePlan> plan_values(Graph& graph, Value mask) { return Planner(graph, mask).run(); }

}  // namespace supple::passes::padding
