// Reductions and scans.
#include "ops/reductions.h"

#include <array>

#include "onnx/operators.h"
#include "ops/movement.h"

namespace supple::onnx {
namespace {

/// `kAxesInput` is the opset in which the axes became an input.
template <Value (*kReduce)(Value, const Integers&), int64_t kAxesInput = 18>
Value reduce(NodeReader& node) {
  const bool keep_axes = node.flag("keepdims", true);
  const bool none_means_none = node.flag("noop_with_empty_axes");
  const Value x = node.input(0);
  Integers axes = node.moved_integers("axes", 1, kAxesInput).value_or(Integers());
  if (axes.empty() && !none_means_none) axes = ops::axis_range(0, x.rank());
  const Value result = kReduce(x, axes);
  return keep_axes ? result : ops::squeeze(result, axes);
}

template <int kOrder>
Value norm(Value x, const Integers& axes) {
  return ops::reduce_norm(x, axes, kOrder);
}

template <ScalarOp kOp>
Value arg_extreme(NodeReader& node) {
  const int64_t axis = node.integer("axis", 0);
  const ops::Tie tie = node.flag("select_last_index") ? ops::Tie::Last : ops::Tie::First;
  const Value result = ops::arg_extreme(kOp, node.input(0), axis, tie);
  return node.flag("keepdims", true) ? result : ops::squeeze(result, {axis});
}

template <ScalarOp kOp>
Value cumulative(NodeReader& node) {
  const Integers axis = node.constant_integers(1);
  expect(axis.size() == 1, "there must be one axis");
  return ops::cumulative(kOp, node.input(0), axis[0], node.flag("exclusive"), node.flag("reverse"));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ArgMax", 1, arg_extreme<ScalarOp::Max>},
    {"ArgMin", 1, arg_extreme<ScalarOp::Min>},
    {"CumProd", 26, cumulative<ScalarOp::Mul>},
    {"CumSum", 11, cumulative<ScalarOp::Add>},
    {"ReduceL1", 1, reduce<norm<1>>},
    {"ReduceL2", 1, reduce<norm<2>>},
    {"ReduceLogSum", 1, reduce<ops::reduce_log_sum>},
    {"ReduceLogSumExp", 1, reduce<ops::reduce_log_sum_exp>},
    {"ReduceMax", 1, reduce<ops::reduce_max>},
    {"ReduceMean", 1, reduce<ops::reduce_mean>},
    {"ReduceMin", 1, reduce<ops::reduce_min>},
    {"ReduceProd", 1, reduce<ops::reduce_product>},
    {"ReduceSum", 1, reduce<ops::reduce_sum, 13>},
    {"ReduceSumSquare", 1, reduce<ops::reduce_sum_of_squares>},
});

}  // namespace

std::span<const Operator> reduction_operators() { return kOperators; }

}  // namespace supple::onnx
