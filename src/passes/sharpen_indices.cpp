#include "passes/sharpen_indices.h"

#include <ranges>

#include "ops/basic.h"

namespace supple::passes {
namespace {

bool truncates(const primitives::Elementwise& primitive, DType operand) {
  return primitive.op == ScalarOp::Floor || primitive.op == ScalarOp::Ceil ||
         (primitive.op == ScalarOp::Cast && is_float(operand) && is_integer(primitive.dtype));
}

bool is_approximated(ScalarOp op) {
  return op == ScalarOp::Pow || (op >= ScalarOp::Exp && op <= ScalarOp::Expm1);
}

/// For each node by id, whether it reaches a truncation through pointwise float arithmetic.
std::vector<bool> find_truncated(const Graph& graph) {
  std::vector<bool> truncated(graph.nodes().size());
  for (const Node& node : std::views::reverse(graph.nodes())) {
    const auto* elementwise = Value(&node).as<primitives::Elementwise>();
    // Rounding to nearest is quantisation, which tolerates an error in the last place.
    const bool passes_on =
        elementwise != nullptr ? elementwise->op != ScalarOp::Round : node.primitive->role() == Role::View;
    for (const Value& operand : node.operands) {
      const bool starts = elementwise != nullptr && truncates(*elementwise, operand.dtype());
      if (is_float(operand.dtype()) && (starts || (passes_on && truncated[node.id])))
        truncated[operand->id] = true;
    }
  }
  return truncated;
}

}  // namespace

std::unique_ptr<Graph> sharpen_indices(const Graph& graph) {
  const std::vector<bool> truncated = find_truncated(graph);
  return rewrite(graph, [&](Graph& /*into*/, Value old, std::vector<Value> operands) {
    const auto* elementwise = old.as<primitives::Elementwise>();
    if (!truncated[old->id] || elementwise == nullptr || !is_approximated(elementwise->op)) return Value();
    for (Value& operand : operands) operand = ops::cast(operand, DType::F64);
    return ops::cast(ops::elementwise(elementwise->op, operands), old.dtype());
  });
}

}  // namespace supple::passes
