// Operators that select by index or by position.
#include "ops/indexing.h"

#include <array>

#include "onnx/operators.h"
#include "ops/math.h"
#include "ops/movement.h"

namespace supple::onnx {
namespace {

/// Whether the indices count up by one, without wrapping from the end of the axis to its start.
bool is_run(const std::vector<Dim>& indices) {
  constexpr int64_t kFarFromOverflow = int64_t{1} << 62;
  if (indices.empty() || indices[0].constant_term() > kFarFromOverflow ||
      indices[0].constant_term() < -kFarFromOverflow) {
    return false;
  }
  for (size_t i = 1; i < indices.size(); ++i) {
    if (!indices[i].is_constant() || indices[i] == 0 || indices[i] != indices[i - 1] + 1) return false;
  }
  return true;
}

Value gather(NodeReader& node) {
  const Value x = node.input(0);
  const Value indices = node.input(1);
  const int64_t axis = node.integer("axis", 0);
  const std::optional<std::vector<Dim>> known = node.known().elements(indices);
  if (known && is_run(*known)) return ops::gather_run(x, known->front(), indices.shape(), axis);
  return ops::gather(x, indices, axis);
}

Value gather_elements(NodeReader& node) {
  return ops::gather_elements(node.input(0), node.input(1), node.integer("axis", 0));
}

/// Indices that hold a subscript for each of several axes along their last.
Value index_tuples(NodeReader& node) {
  const Value indices = node.input(1);
  if (indices.rank() == 0 || indices.size(-1).is_constant()) return indices;
  throw Undecided("the last dimension of the indices decides a rank, so it must be fixed", {},
                  {indices.size(-1)});
}

Value gather_nd(NodeReader& node) {
  return ops::gather_nd(node.input(0), index_tuples(node), node.integer("batch_dims", 0));
}

/// Applies `scatter(data, updates, op)` as the node's reduction says.
template <typename Scatter>
Value reduce_scattered(NodeReader& node, Scatter scatter) {
  using enum ScalarOp;
  auto op = node.choice<std::optional<ScalarOp>>(
      "reduction",
      {{"none", std::nullopt}, {"add", Add}, {"mul", Mul}, {"min", Min}, {"max", Max}, {"mean", Div}});
  const Value x = node.input(0);
  const Value updates = node.input(2);
  if (x.dtype() == DType::Bool && (op == Add || op == Mul)) op = op == Add ? Max : Min;
  if (op != Div) return scatter(x, updates, op);

  // A mean counts the original element once.
  const DType whole = is_signed(x.dtype()) ? DType::I64 : DType::U64;
  const DType wide = is_float(x.dtype()) ? DType::F64 : whole;
  const Value one = ops::scalar(x.graph(), 1, wide);
  const Value sum = scatter(ops::cast(x, wide), ops::cast(updates, wide), Add);
  const Value count =
      scatter(ops::broadcast_to(one, x.shape()), ops::broadcast_to(one, updates.shape()), Add);
  return ops::cast((is_float(wide) ? sum : sum - ops::floor_mod(sum, count)) / count, x.dtype());
}

Value scatter_elements(NodeReader& node) {
  return reduce_scattered(node, [&](Value x, Value updates, std::optional<ScalarOp> op) {
    return ops::scatter_elements(x, node.input(1), updates, node.integer("axis", 0), op);
  });
}

Value scatter_nd(NodeReader& node) {
  return reduce_scattered(node, [&](Value x, Value updates, std::optional<ScalarOp> op) {
    return ops::scatter_nd(x, index_tuples(node), updates, op);
  });
}

Value one_hot(NodeReader& node) {
  const Value indices = ops::cast(node.input(0), DType::I64);
  const Dim depth = node.known().sizes(ops::reshape(ops::cast(node.input(1), DType::I64), {}))[0];
  const std::vector<Value> off_and_on = ops::split(ops::reshape(node.input(2), {2}), 0, {1, 1});
  return ops::where(ops::one_hot(indices, depth, node.integer("axis", -1)), off_and_on[1], off_and_on[0]);
}

Value triangle(NodeReader& node) {
  const Value x = node.input(0);
  const Value diagonals = ops::diagonal_numbers(node.graph(), x.shape());
  const Value last =
      node.optional_input(1) ? ops::reshape(node.input(1), {}) : ops::scalar_like(diagonals, 0);
  const Value kept =
      node.flag("upper", true) ? ops::less_equal(last, diagonals) : ops::less_equal(diagonals, last);
  return ops::where(kept, x, 0);
}

Value reverse_sequence(NodeReader& node) {
  return ops::reverse_sequences(node.input(0), node.input(1), node.integer("batch_axis", 1),
                                node.integer("time_axis", 0));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Gather", 1, gather},
    {"GatherElements", 11, gather_elements},
    {"GatherND", 11, gather_nd},
    {"OneHot", 9, one_hot},
    {"ReverseSequence", 10, reverse_sequence},
    {"Scatter", 9, scatter_elements},
    {"ScatterElements", 11, scatter_elements},
    {"ScatterND", 11, scatter_nd},
    {"Trilu", 14, triangle},
    {"com.microsoft.GatherND", 1, gather_nd},
    {"com.microsoft.Trilu", 1, triangle},
});

}  // namespace

std::span<const Operator> indexing_operators() { return kOperators; }

}  // namespace supple::onnx
