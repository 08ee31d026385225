#include "passes/padding_mask.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "graph/queries.h"
#include "ops/basic.h"
#include "passes/padding_analysis.h"
#include "passes/padding_packer.h"
#include "passes/simplify.h"
#include "shape/bounds.h"

namespace supple::passes {
namespace {

using namespace padding;     // NOLINT(google-build-using-namespace)
using namespace primitives;  // NOLINT(google-build-using-namespace)

Value find_mask(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.inputs(), name, label_of);
  if (found == graph.inputs().end()) {
    throw InputError(fmt::format("padding_mask: the model has no input {}; its inputs are {}", quote(name),
                                 join(graph.inputs(), [](Value input) { return quote(label_of(input)); })));
  }
  if (found->rank() != 2 || found->size(1) == 1 || found->size(0) == 0 || found->size(1) == 0) {
    throw InputError(fmt::format("padding_mask: input {} has the shape {}, not [batch, length]", quote(name),
                                 to_string(found->shape())));
  }
  return *found;
}

/// Exporters often give each input its own symbols. Requires those of the tokens to equal the mask's: of the
/// first input that could hold tokens if none is known to, and every size that is broadcast against them.
void tie_sizes(Graph& graph, Value mask) {
  const auto tie = [&](const Dim& size, int axis) {
    graph.facts().require_equal(size, mask.size(axis),
                                Message("dimension ")
                                    << Dim(axis) << " of the padding mask is " << mask.size(axis)
                                    << ", but that of the tokens is " << size);
  };
  std::vector<Value> candidates = graph.inputs();
  std::erase_if(candidates, [&](Value input) {
    return input == mask || input.rank() < 2 || !may_equal(input.size(0), mask.size(0)) ||
           !may_equal(input.size(1), mask.size(1));
  });
  const Grid grid{mask.size(0), mask.size(1)};
  const auto holds_tokens = [&](Value input) { return input != mask && grid.leading_axes(input.shape()); };
  graph.set_source(mask->source);
  if (std::ranges::none_of(graph.inputs(), holds_tokens)) {
    if (candidates.empty()) {
      throw InputError(fmt::format("padding_mask: no other input starts with the shape {} of {}",
                                   to_string(mask.shape()), quote(label_of(mask))));
    }
    for (const int axis : {0, 1}) tie(candidates.front().size(axis), axis);
  }
  for (const Node& node : graph.nodes()) {
    for (const Dim& size : Value(&node).shape()) {
      const Atom* atom = size.as_atom();
      if (atom == nullptr || atom->kind != Atom::Kind::Broadcast) continue;
      for (const int axis : {0, 1}) {
        if (std::ranges::count(atom->arguments, mask.size(axis)) == 0) continue;
        for (const Dim& side : atom->arguments) tie(side, axis);
      }
    }
  }
}

/// Builds both layouts of every value that has two. Whichever no one uses is dead code.
class Rewriter {
 public:
  Rewriter(const Graph& graph, const std::vector<ValuePlan>& plans, Value mask, Graph& into)
      : graph_(graph),
        plans_(plans),
        into_(into),
        padded_(plans.size()),
        packed_(plans.size()),
        packer_(copy_inputs(mask)) {}

  void run() {
    const std::vector<bool> live = live_nodes(graph_);
    for (const Node& node : graph_.nodes()) {
      if (!live[node.id]) continue;
      into_.set_source(node.source);
      if (plans_[node.id].packed) {
        add_packed(Value(&node));
      } else {
        add_padded(Value(&node));
      }
    }
    for (const Output& output : graph_.outputs()) {
      const ValuePlan& plan = plans_[output.value->id];
      Value value = padded_[output.value->id];
      into_.set_source(output.value->source);
      for (const Tokens& tokens : plan.tokens) {
        if (!plan.packed) value = packer_.clear(value, tokens.axes);
      }
      into_.add_output({output.name, value, output.takes_over});
    }
  }

 private:
  /// Returns the copy of `mask`.
  Value copy_inputs(Value mask) {
    for (const Value& input : graph_.inputs()) {
      into_.set_source(input->source);
      padded_[input->id] = into_.add(*input->primitive);
    }
    into_.set_source(mask->source);
    return padded_[mask->id];
  }

  Value copy(Value node) {
    std::vector<Value> operands;
    for (const Value& operand : node->operands) operands.push_back(padded_[operand->id]);
    return into_.add(*node->primitive, operands);
  }

  void add_padded(Value node) {
    Value& value = padded_[node->id] = copy(node);
    for (const Tokens& tokens : plans_[node->id].tokens) {
      if (plans_[node->id].cleared && tokens.fill == Fill::Skipped) value = packer_.clear(value, tokens.axes);
    }
  }

  void add_packed(Value node) {
    const TokenAxes& axes = plans_[node->id].tokens.front().axes;
    const Value packed = packed_[node->id] =
        node.as<Input>() != nullptr ? packer_.pack(padded_[node->id], axes) : compute_packed(node, axes);
    // Unpacking before the views that split heads copies whole rows, and leaves attention as it was spelled.
    const bool is_view = node->primitive->role() == Role::View;
    padded_[node->id] = is_view ? copy(node) : packer_.unpack(packed, node.shape(), axes);
  }

  Value compute_packed(Value node, const TokenAxes& axes) {
    std::vector<Value> operands;
    for (size_t i = 0; i < node->operands.size(); ++i) operands.push_back(packed_operand(node, i, axes));
    const Shape shape = packer_.packed_shape(node.shape(), axes);
    if (node.as<Reshape>() != nullptr) return ops::reshape(operands[0], shape);
    if (node.as<Broadcast>() != nullptr) return ops::broadcast_to(operands[0], shape);
    if (const auto* slice = node.as<Slice>())
      return into_.add(Slice(slice->starts, slice->steps, shape), operands);
    return into_.add(*node->primitive, operands);
  }

  /// An operand in the layout that a packed `node` needs: weights and tables stay as they are.
  Value packed_operand(Value node, size_t position, const TokenAxes& axes) {
    const int id = node->operands[position]->id;
    if (packed_[id]) return packed_[id];
    if (!plans_[id].tokens.empty()) return packer_.pack(padded_[id], plans_[id].tokens.front().axes);
    if (const auto* gather = node.as<Gather>()) {
      const int64_t first = gather->axis;
      const bool in_indices =
          axes.position.axis >= first && axes.position.axis < first + node->operands[1].rank();
      if (position == 0 || !in_indices) return padded_[id];
      return packer_.pack(padded_[id], {{axes.sequence.axis - first, axes.sequence.stride},
                                        {axes.position.axis - first, axes.position.stride}});
    }
    const bool is_shared = position == 1 && (node.as<Dot>() != nullptr || node.as<Pad>() != nullptr);
    return is_shared ? padded_[id] : packer_.pack(padded_[id], axes);
  }

  const Graph& graph_;
  const std::vector<ValuePlan>& plans_;
  Graph& into_;
  // By node id.
  std::vector<Value> padded_;
  std::vector<Value> packed_;
  Packer packer_;
};

}  // namespace

std::unique_ptr<Graph> skip_padding(const Graph& graph, const std::string& mask) {
  const std::unique_ptr<Graph> tied = rewrite(graph);
  tie_sizes(*tied, find_mask(*tied, mask));
  const std::unique_ptr<Graph> checked = rewrite(*simplify(*tied));
  const Value input = find_mask(*checked, mask);
  const std::vector<ValuePlan> plans = plan_values(*checked, input);
  Graph packed(checked->facts());
  Rewriter(*checked, plans, input, packed).run();
  return rewrite(packed);
}

}  // namespace supple::passes
