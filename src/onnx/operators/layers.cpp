// Matrix products, softmax and the norms.
#include <array>

#include "base/error.h"
#include "onnx/operators.h"
#include "onnx/tensors.h"
#include "ops/einsum.h"
#include "ops/linear.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/normalization.h"

namespace supple::onnx {
namespace {

constexpr float kEpsilon = 1e-5F;

Integers axes_from(Value x, int64_t axis) {
  return ops::axis_range(ops::normalize_axis(axis, x.rank()), x.rank());
}

Value gemm(NodeReader& node) {
  Value a = node.input(0);
  Value b = node.input(1);
  const bool any_rank = node.opset() >= 29;
  ops::expect_rank(a, "A", any_rank ? 1 : 2, any_rank ? INT32_MAX : 2);
  ops::expect_rank(b, "B", 2, 2);
  if (node.flag("transA") && a.rank() > 1) a = ops::move_axis(a, -1, -2);
  if (node.flag("transB")) b = ops::transpose(b, {1, 0});
  return ops::gemm(a, b, node.optional_input(2), node.real("alpha", 1), node.real("beta", 1));
}

// Before opset 13, softmax and its relatives took all the axes from `axis` on as one row.

template <Value (*kSoftmax)(Value, const Integers&)>
Value softmax(NodeReader& node) {
  const Value x = node.input(0);
  return kSoftmax(
      x, node.opset() < 13 ? axes_from(x, node.integer("axis", 1)) : Integers{node.integer("axis", -1)});
}

Value hardmax(NodeReader& node) {
  const Value x = node.input(0);
  if (node.opset() >= 13) return ops::hardmax(x, node.integer("axis", -1));
  return ops::reshape(ops::hardmax(ops::flatten_at(x, node.integer("axis", 1)), 1), x.shape());
}

Value instance_normalization(NodeReader& node) {
  return ops::instance_norm(node.input(0), node.input(1), node.input(2), node.real("epsilon", kEpsilon));
}

/// The type that statistics are kept in. They are computed in float32 or the input's type, whichever is
/// wider.
DType stash_type(NodeReader& node) { return dtype_of(node.integer("stash_type", 1)); }

Value layer_normalization(NodeReader& node) {
  const DType stash = stash_type(node);
  const Value x = node.input(0);
  const Integers axes = axes_from(x, node.integer("axis", -1));
  const double epsilon = node.real("epsilon", kEpsilon);
  const ops::Moments moments = ops::moments(x, axes);
  node.set_output(1, ops::cast(moments.mean, stash));
  node.set_output(2, ops::cast(moments.inverse_deviation(epsilon), stash));
  return ops::layer_norm(x, axes, node.input(1), node.optional_input(2), epsilon);
}

Value rms_normalization(NodeReader& node) {
  stash_type(node);
  const Value x = node.input(0);
  return ops::rms_norm(x, axes_from(x, node.integer("axis", -1)), node.input(1),
                       node.real("epsilon", kEpsilon));
}

Value group_normalization(NodeReader& node) {
  stash_type(node);
  const Value x = node.input(0);
  const int64_t groups = node.integer("num_groups");
  // Before opset 21, scale and bias had an element for each group.
  const auto by_channel = [&](Value vector) {
    if (node.opset() >= 21) return vector;
    const Value by_group = ops::reshape(vector, {groups, 1});
    return ops::reshape(ops::broadcast_to(by_group, {groups, floor_div(x.size(1), groups)}), {x.size(1)});
  };
  const Value scale = by_channel(node.input(1));
  return ops::group_norm(x, groups, scale, by_channel(node.input(2)), node.real("epsilon", kEpsilon));
}

Value lp_normalization(NodeReader& node) {
  return ops::unit_norm(node.input(0), node.integer("axis", -1), static_cast<double>(node.integer("p", 2)));
}

Value local_response_normalization(NodeReader& node) {
  return ops::local_response_norm(node.input(0), node.integer("size"), node.real("alpha", 1e-4F),
                                  node.real("beta", 0.75F), node.real("bias", 1));
}

Value mean_variance_normalization(NodeReader& node) {
  const Value x = node.input(0);
  // Until opset 9 it was experimental, and had flags in place of axes.
  const Integers axes =
      node.integers("axes", node.flag("across_channels") ? Integers{0, 1, 2, 3} : Integers{0, 2, 3});
  const ops::Moments moments = ops::moments(x, axes.empty() ? ops::axis_range(0, x.rank()) : axes);
  if (!node.flag("normalize_variance", true)) return ops::cast(moments.centred, x.dtype());
  return ops::cast(moments.centred / (ops::sqrt(moments.variance) + node.real("epsilon", 1e-9F)), x.dtype());
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Einsum", 12, [](NodeReader& node) { return ops::einsum(node.text("equation"), node.all_inputs()); }},
    {"Gemm", 7, gemm},
    {"GroupNormalization", 18, group_normalization},
    {"Hardmax", 1, hardmax},
    {"InstanceNormalization", 6, instance_normalization},
    {"LRN", 1, local_response_normalization},
    {"LayerNormalization", 1, layer_normalization},
    {"LogSoftmax", 1, softmax<ops::log_softmax>},
    {"LpNormalization", 1, lp_normalization},
    {"MatMul", 1, [](NodeReader& node) { return ops::matmul(node.input(0), node.input(1)); }},
    {"MeanVarianceNormalization", 1, mean_variance_normalization},
    {"RMSNormalization", 23, rms_normalization},
    {"Softmax", 1, softmax<ops::softmax>},
});

}  // namespace

std::span<const Operator> layer_operators() { return kOperators; }

}  // namespace supple::onnx
