#include "host/subscripts.h"

#include <algorithm>

#include "base/error.h"

namespace supple {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

/// The size of the axis that operand `position` of `user` subscripts, if it is a subscript.
std::optional<Dim> indexed_size(Value user, int64_t position) {
  const Value data = user->operands[0];
  if (const auto* gather = user.as<Gather>(); gather != nullptr && position >= 1) {
    return data.size(gather->axis + position - 1);
  }
  if (const auto* scatter = user.as<Scatter>(); scatter != nullptr && position >= 2) {
    return data.size(scatter->axis + position - 2);
  }
  return std::nullopt;
}

/// Whether each element of the result is an element of an operand.
bool only_moves(Value value) {
  const auto* elementwise = value.as<Elementwise>();
  if (elementwise != nullptr) return elementwise->op == ScalarOp::Cast;
  return value->primitive->role() == Role::View || value.as<Concat>() != nullptr ||
         value.as<Pad>() != nullptr || value.as<Gather>() != nullptr;
}

/// The operand of a concatenation that `value` slices out again, as GatherND does with stacked subscripts.
Value unstacked(Value value) {
  const auto* slice = value.as<Slice>();
  const auto* concat = slice != nullptr ? value->operands[0].as<Concat>() : nullptr;
  if (concat == nullptr) return {};
  Dim start = 0;
  for (const Value& part : value->operands[0]->operands) {
    if (start == slice->starts[concat->axis] && part.shape() == value.shape()) return part;
    start = start + part.size(concat->axis);
  }
  return {};
}

/// An estimate of the largest element of a tensor that counts positions, from those of its operands.
std::optional<Dim> largest_element(Value value, const std::vector<Dim>& operands) {
  if (!is_integer(value.dtype())) return std::nullopt;
  if (value.as<Iota>() != nullptr) return value.size(0) - 1;
  if (const auto* sizes = value.as<Sizes>(); sizes != nullptr && sizes->values.size() == 1)
    return sizes->values[0];
  if (const auto* constant = value.as<Constant>(); constant != nullptr && constant->value.count() == 1) {
    return constant->value.at(0).integer;
  }
  if (operands.size() == 1 && only_moves(value) && value.as<Slice>() == nullptr) return operands[0];
  // Positions have few terms, and a chain of products would have ever more.
  constexpr size_t kMostTerms = 4;
  const auto is_short = [](const Dim& size) {
    return size.terms().size() <= kMostTerms && std::ranges::all_of(size.terms(), [](const Term& term) {
             return term.factors.size() <= kMostTerms;
           });
  };
  if (!std::ranges::all_of(operands, is_short)) return std::nullopt;
  const auto* elementwise = value.as<Elementwise>();
  try {
    if (elementwise != nullptr && elementwise->op == ScalarOp::Add) return operands[0] + operands[1];
    if (elementwise != nullptr && elementwise->op == ScalarOp::Mul) return operands[0] * operands[1];
  } catch (const ModelError&) {
    return std::nullopt;  // Arithmetic that overflows is not counting positions.
  }
  return std::nullopt;
}

}  // namespace

DimSet indexed_sizes(Value input) {
  enum class Flow : std::uint8_t { None, Computed, Unchanged };
  std::vector<Flow> flows(input.graph().nodes().size());
  flows[input->id] = Flow::Unchanged;
  DimSet sizes;
  bool computed_subscript = false;
  for (const Node& node : input.graph().nodes()) {
    const Value user(&node);
    for (int64_t position = 0; position < std::ssize(node.operands); ++position) {
      const Flow flow = flows[node.operands[position]->id];
      if (flow == Flow::None) continue;
      const std::optional<Dim> size = indexed_size(user, position);
      if (size && flow == Flow::Unchanged) {
        sizes.insert(*size);
      } else if (size) {
        computed_subscript = true;
      } else if (is_integer(user.dtype())) {
        flows[node.id] = std::max(flows[node.id], only_moves(user) ? flow : Flow::Computed);
      }
    }
  }
  if (sizes.empty() && computed_subscript) sizes.insert(1);
  return sizes;
}

std::vector<Requirement> subscript_requirements(const Graph& graph) {
  std::vector<Requirement> requirements;
  std::vector<std::optional<Dim>> largest(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    std::vector<Dim> known;
    for (int64_t position = 0; position < std::ssize(node.operands); ++position) {
      const std::optional<Dim>& subscript = largest[node.operands[position]->id];
      if (!subscript) continue;
      known.push_back(*subscript);
      const std::optional<Dim> size = indexed_size(Value(&node), position);
      if (!size || subscript->is_constant()) continue;
      try {
        const Dim needed = *subscript + 1;
        requirements.push_back(
            {Requirement::Kind::NonNegative, *size - needed, Message() << needed << " > " << *size});
      } catch (const ModelError&) {  // NOLINT(bugprone-empty-catch): what overflows is no position.
      }
    }
    if (known.size() == node.operands.size()) largest[node.id] = largest_element(Value(&node), known);
    if (const Value part = unstacked(Value(&node))) largest[node.id] = largest[part->id];
  }
  return requirements;
}

}  // namespace supple
