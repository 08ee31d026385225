// The norms, activations and products that ONNX Runtime's optimisers fuse.
#include <array>

#include "base/text.h"
#include "onnx/operators/microsoft.h"
#include "onnx/operators/window_attributes.h"
#include "onnx/tensors.h"
#include "ops/activations.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/quantization.h"
#include "ops/reductions.h"

namespace supple::onnx {
namespace {

constexpr float kEpsilon = 1e-5F;
constexpr float kBertEpsilon = 1e-12F;

/// `1 / sqrt(mean(x * x) + epsilon)`.
Value inverse_rms(Value x, const Integers& axes, double epsilon) {
  return 1 / ops::sqrt(ops::reduce_mean(ops::widen(x) * ops::widen(x), axes) + epsilon);
}

Value simplified_layer_norm(NodeReader& node) {
  const DType stash = dtype_of(node.integer("stash_type", 1));
  const Value x = node.input(0);
  const Integers axes = ops::axis_range(ops::normalize_axis(node.integer("axis", -1), x.rank()), x.rank());
  const double epsilon = node.real("epsilon", kEpsilon);
  node.set_output(1, ops::cast(inverse_rms(x, axes, epsilon), stash));
  return ops::rms_norm(x, axes, node.input(1), epsilon);
}

/// The input, the skip and the bias at `position`, summed in float32. It is also the fourth output.
Value skip_sum(NodeReader& node, size_t position) {
  const Value x = node.input(0);
  const Value sum = plus_bias(plus_bias(ops::widen(x), node.input(1)), node.optional_input(position));
  node.set_output(3, ops::cast(sum, x.dtype()));
  return sum;
}

Value skip_layer_norm(NodeReader& node) {
  const Value sum = skip_sum(node, 4);
  const double epsilon = node.real("epsilon", kBertEpsilon);
  const ops::Moments moments = ops::moments(sum, {-1});
  node.set_output(1, ops::cast(moments.mean, DType::F32));
  node.set_output(2, ops::cast(moments.inverse_deviation(epsilon), DType::F32));
  return ops::cast(ops::layer_norm(sum, {-1}, node.input(2), node.optional_input(3), epsilon),
                   node.input(0).dtype());
}

Value skip_simplified_layer_norm(NodeReader& node) {
  const Value sum = skip_sum(node, 3);
  const double epsilon = node.real("epsilon", kBertEpsilon);
  const Value inverse = ops::cast(inverse_rms(sum, {-1}, epsilon), DType::F32);
  node.set_output(1, ops::broadcast_to(ops::scalar_like(inverse, 0), inverse.shape()));
  node.set_output(2, inverse);
  return ops::rms_norm(sum, {-1}, node.input(2), epsilon);
}

/// The quantised form has a scale and a zero point for each table and vector, after its other inputs.
template <bool kQuantized>
Value embed_layer_norm(NodeReader& node) {
  node.ignore({"mask_index_type"});
  const Value words = node.input(0);
  ops::expect_rank(words, "input_ids", 2, 2);
  const auto real = [&](size_t position, Value x) {
    return kQuantized ? ops::dequantize({x, node.input(position + 6), node.input(position + 11)})
                      : ops::widen(x);
  };
  const auto look_up = [&](size_t position, Value indices) {
    const Value table = node.input(position);
    ops::expect_rank(table, "an embedding table", 2, 2);
    return real(position,
                indices ? ops::gather(table, indices, 0) : ops::gather_run(table, 0, {words.size(1)}, 0));
  };
  Value sum = look_up(2, words);
  sum = plus_bias(sum, look_up(3, kQuantized ? Value() : node.optional_input(8)));
  if (const Value segments = node.optional_input(1)) sum = plus_bias(sum, look_up(4, segments));

  const Value mask = node.optional_input(7);
  const Value counts =
      mask ? ops::cast(ops::equal(mask, 1), DType::I32) : ops::scalar(node.graph(), 0, DType::I32);
  node.set_output(1, ops::squeeze(ops::reduce_sum(ops::broadcast_to(counts, words.shape()), {1}), {1}));
  const DType dtype = kQuantized ? DType::F32 : node.input(2).dtype();
  node.set_output(2, ops::cast(sum, dtype));
  const Value scale = real(5, node.input(5));
  const Value shift = real(6, node.input(6));
  return ops::cast(ops::layer_norm(sum, {-1}, scale, shift, node.real("epsilon", kBertEpsilon)), dtype);
}

int64_t channel_axis(NodeReader& node) { return node.flag("channels_last", true) ? -1 : 1; }

/// Takes its channels as axis 1, and gives them as the node has them.
Value activated_group_norm(NodeReader& node, Value x) {
  const int64_t activation = node.integer("activation");
  if (activation != 0 && activation != 1)
    throw UnsupportedError(fmt::format("activation={} is not supported", activation));
  const Value y = ops::group_norm(x, bounded_size(node, "groups", 1), node.input(1), node.input(2),
                                  node.real("epsilon", kEpsilon));
  return ops::cast(ops::move_axis(activation == 1 ? ops::swish(y) : y, 1, channel_axis(node)),
                   node.input(0).dtype());
}

Value group_norm(NodeReader& node) {
  return activated_group_norm(node, ops::move_axis(ops::widen(node.input(0)), channel_axis(node), 1));
}

Value skip_group_norm(NodeReader& node) {
  const int64_t channels = channel_axis(node);
  const Value x = node.input(0);
  ops::expect_rank(x, "the input", 4, 4);
  const Value skip = node.input(3);
  Value sum = plus_bias(ops::move_axis(ops::widen(x), channels, 1),
                        skip.rank() == 2 ? ops::unsqueeze(skip, {2, 3}) : ops::move_axis(skip, channels, 1));
  if (const Value bias = node.optional_input(4)) sum = plus_bias(sum, ops::along_axis(bias, 1, 4));
  node.set_output(1, ops::cast(ops::move_axis(sum, 1, channels), x.dtype()));
  return activated_group_norm(node, sum);
}

template <Value (*kGelu)(Value)>
Value bias_gelu(NodeReader& node) {
  const Value x = node.input(0);
  return ops::cast(kGelu(plus_bias(ops::widen(x), node.optional_input(1))), x.dtype());
}

Value bias_split_gelu(NodeReader& node) {
  const Value x = node.input(0);
  const std::vector<Value> halves =
      ops::split(plus_bias(ops::widen(x), node.input(1)), -1, Shape(2, floor_div(x.size(-1), 2)));
  return ops::cast(halves[0] * ops::gelu(halves[1]), x.dtype());
}

Value bias_add(NodeReader& node) {
  const Value x = node.input(0);
  return ops::cast(plus_bias(plus_bias(ops::widen(x), node.input(1)), node.input(2)), x.dtype());
}

Value fused_matmul(NodeReader& node) {
  const auto operand = [&](size_t position, std::string_view batch_flag, std::string_view flag) {
    Value x = ops::widen(node.input(position));
    if (node.flag(batch_flag)) x = ops::move_axis(x, 0, -2);
    return node.flag(flag) && x.rank() > 1 ? ops::move_axis(x, -1, -2) : x;
  };
  const Value a = operand(0, "transBatchA", "transA");
  const Value product = ops::matmul(a, operand(1, "transBatchB", "transB"));
  return ops::cast(ops::scaled(product, node.real("alpha", 1)), node.input(0).dtype());
}

/// Applies the standard operator that the attribute "activation" names. `parameters` are its attributes.
Value activate(NodeReader& node, Value x, const std::vector<double>& parameters) {
  const std::string_view name = node.text("activation", "");
  const auto parameter = [&](size_t position) {
    expect(position < parameters.size(), fmt::format("the activation {} lacks a parameter", quote(name)));
    return parameters[position];
  };
  if (name.empty()) return x;
  if (name == "Clip")
    return ops::clip(x, ops::scalar_like(x, parameter(0)), ops::scalar_like(x, parameter(1)));
  if (name == "Elu") return ops::elu(x, parameter(0));
  if (name == "HardSigmoid") return ops::hard_sigmoid(x, parameter(0), parameter(1));
  if (name == "HardSwish") return ops::hard_swish(x);
  if (name == "LeakyRelu") return ops::leaky_relu(x, ops::scalar_like(x, parameter(0)));
  if (name == "Relu") return ops::relu(x);
  if (name == "Selu") return ops::selu(x, parameter(0), parameter(1));
  if (name == "Sigmoid") return ops::sigmoid(x);
  if (name == "Softplus") return ops::softplus(x);
  if (name == "Softsign") return ops::softsign(x);
  if (name == "Tanh") return ops::tanh(x);
  if (name == "ThresholdedRelu") return ops::thresholded_relu(x, parameter(0));
  throw UnsupportedError(fmt::format("activation={} is not supported", quote(name)));
}

Value fused_gemm(NodeReader& node) {
  std::vector<double> parameters;
  for (const std::string_view name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (node.has(name)) parameters.push_back(node.real(name));
  }
  return activate(node, find_operator("", "Gemm")->import(node), parameters);
}

Value fused_conv(NodeReader& node) {
  std::vector<double> parameters;
  if (node.has("activation_params")) {
    const Tensor stated = node.reals("activation_params");
    for (int64_t i = 0; i < stated.count(); ++i) parameters.push_back(stated.at(i).real);
  }
  const Value result = find_operator("", "Conv")->import(node);
  return activate(node, plus_bias(result, node.optional_input(3)), parameters);
}

Value channels_last_conv(NodeReader& node) {
  const Value x = ops::move_axis(node.input(0), -1, 1);
  const Value weight = ops::move_axis(node.input(1), -1, 1);
  const ops::Windows windows = filter_windows(node, weight);
  return ops::move_axis(ops::conv(x, weight, node.optional_input(2), node.integer("group", 1), windows), 1,
                        -1);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"SimplifiedLayerNormalization", 1, simplified_layer_norm},
    {"com.microsoft.BiasAdd", 1, bias_add},
    {"com.microsoft.BiasGelu", 1, bias_gelu<ops::gelu>},
    {"com.microsoft.BiasSplitGelu", 1, bias_split_gelu},
    {"com.microsoft.EmbedLayerNormalization", 1, embed_layer_norm<false>},
    {"com.microsoft.FastGelu", 1, bias_gelu<ops::gelu_tanh>},
    {"com.microsoft.FusedConv", 1, fused_conv},
    {"com.microsoft.FusedGemm", 1, fused_gemm},
    {"com.microsoft.FusedMatMul", 1, fused_matmul},
    {"com.microsoft.Gelu", 1, [](NodeReader& node) { return ops::gelu(node.input(0)); }},
    {"com.microsoft.GroupNorm", 1, group_norm},
    {"com.microsoft.NhwcConv", 1, channels_last_conv},
    {"com.microsoft.QEmbedLayerNormalization", 1, embed_layer_norm<true>},
    {"com.microsoft.QuickGelu", 1,
     [](NodeReader& node) { return ops::swish(node.input(0), node.real("alpha", 1.702F)); }},
    {"com.microsoft.SkipGroupNorm", 1, skip_group_norm},
    {"com.microsoft.SkipLayerNormalization", 1, skip_layer_norm},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, skip_simplified_layer_norm},
    {"com.microsoft.TransposeMatMul", 1, fused_matmul},
});

}  // namespace

std::span<const Operator> microsoft_layer_operators() { return kOperators; }

}  // namespace supple::onnx
