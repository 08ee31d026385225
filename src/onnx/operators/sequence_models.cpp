// The newer operators of sequence models, and the determinant.
#include <array>

#include "base/text.h"
#include "onnx/operators.h"
#include "onnx/tensors.h"
#include "ops/activations.h"
#include "ops/attention.h"
#include "ops/linear.h"
#include "ops/math.h"
#include "ops/matrices.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/stateful.h"

namespace supple::onnx {
namespace {

/// An input that must hold floats, and have this rank.
Value float_input(NodeReader& node, size_t position, int rank) {
  const Value x = node.input(position);
  const std::string name = "input " + std::to_string(position);
  ops::expect_rank(x, name, rank, rank);
  expect(is_float(x.dtype()), name + " must hold floats");
  return x;
}

/// The same for one whose whole shape is known, and whose dtype must be the first input's.
Value shaped_input(NodeReader& node, size_t position, const Shape& shape) {
  const Value x = float_input(node, position, static_cast<int>(shape.size()));
  expect(x.dtype() == node.input(0).dtype(), fmt::format("input {} must have the type of input 0", position));
  require_same_shape(x.shape(), shape, node.graph().facts());
  return x;
}

/// An input of LinearAttention as float32 [batch, time, heads, features].
Value packed_heads(NodeReader& node, size_t position, const Dim& heads) {
  const Value first = float_input(node, 0, 3);
  const Value x = shaped_input(node, position, {first.size(0), first.size(1), node.input(position).size(-1)});
  return ops::reshape(ops::cast(x, DType::F32), {x.size(0), x.size(1), heads, floor_div(x.size(2), heads)});
}

/// Repeats each head of [batch, time, heads, features] until there are `heads`.
Value spread_heads(Value x, int64_t heads) {
  const Shape from = x.shape();
  const Shape spread = {from[0], from[1], from[2], floor_div(heads, from[2]), from[3]};
  return ops::reshape(ops::broadcast_to(ops::unsqueeze(x, {3}), spread), {from[0], from[1], heads, from[3]});
}

Value linear_attention(NodeReader& node) {
  node.ignore({"chunk_size"});
  const auto [decays, corrects] =
      node.choice<std::pair<bool, bool>>("update_rule", {{"gated_delta", {true, true}},
                                                         {"gated", {true, false}},
                                                         {"delta", {false, true}},
                                                         {"linear", {false, false}}});
  const int64_t query_heads = node.integer("q_num_heads");
  const int64_t key_heads = node.integer("kv_num_heads");
  const int64_t value_heads = node.opset() >= 29 ? node.integer("v_num_heads", 0) : 0;
  expect(query_heads > 0 && key_heads > 0 && query_heads % key_heads == 0,
         "q_num_heads must be a positive multiple of kv_num_heads");
  expect(value_heads == 0 || (value_heads > 0 && query_heads == key_heads && value_heads % key_heads == 0),
         "v_num_heads must be a multiple of kv_num_heads, which must then equal q_num_heads");
  expect(decays == static_cast<bool>(node.optional_input(4)), "decay is for the gated rules, which need it");
  expect(corrects == static_cast<bool>(node.optional_input(5)), "beta is for the delta rules, which need it");
  const int64_t heads = value_heads > 0 ? value_heads : key_heads;

  ops::LinearAttention operands;
  operands.key = spread_heads(packed_heads(node, 1, key_heads), heads);
  operands.value = packed_heads(node, 2, heads);
  const Shape keys = operands.key.shape();
  const Value query = spread_heads(packed_heads(node, 0, query_heads), std::max(heads, query_heads));
  require_same_shape({query.size(3)}, {keys[3]}, node.graph().facts());
  operands.query = ops::reshape(query, {keys[0], keys[1], heads, query_heads / key_heads, keys[3]});
  const Shape state = {keys[0], heads, keys[3], operands.value.size(3)};
  const Value past = node.optional_input(3);
  if (past) require_same_shape(float_input(node, 3, 4).shape(), state, node.graph().facts());
  operands.state = past ? ops::cast(past, DType::F32) : ops::broadcast_to(ops::scalar_like(query, 0), state);
  if (decays) {
    operands.decay = packed_heads(node, 4, heads);
    if (operands.decay.size(3) != 1) operands.decay = ops::broadcast_to(operands.decay, keys);
  }
  if (corrects) {
    const Value rates = ops::broadcast_to(packed_heads(node, 5, 1), {keys[0], keys[1], 1, heads});
    operands.rate = ops::move_axis(rates, 2, 3);
  }

  const ops::LinearAttentionResult result =
      ops::linear_attention(operands, node.opset() >= 29 && node.wants_output(2));
  const DType state_dtype = (past ? past : node.input(0)).dtype();
  node.set_output(1, ops::cast(result.state, state_dtype));
  if (result.states) node.set_output(2, ops::cast(result.states, state_dtype));
  const double scale = node.real("scale", 0);
  const Value output =
      scale != 0 ? result.output * scale : result.output / ops::sqrt(ops::size_like(query, keys[3]));
  return ops::cast(ops::reshape(output, {keys[0], keys[1], query.size(2) * state[3]}), node.input(0).dtype());
}

Value causal_conv(NodeReader& node) {
  const bool gates = node.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}});
  const int64_t dilation = node.opset() >= 29 ? node.integer("dilation", 1) : 1;
  expect(dilation >= 1, "the dilation must be positive");
  const Value x = float_input(node, 0, 3);
  const Value weight = shaped_input(node, 1, {x.size(1), 1, node.input(1).size(-1)});
  node.graph().facts().require_at_most(1, weight.size(2), "the kernel cannot be empty");
  const Dim history = (weight.size(2) - 1) * dilation;
  const Value whole = node.optional_input(3)
                          ? ops::concat({shaped_input(node, 3, {x.size(0), x.size(1), history}), x}, 2)
                          : ops::pad(x, {0, 0, history}, {0, 0, 0});
  node.set_output(1, ops::narrow(whole, 2, x.size(2), history));
  Value sum = ops::convolve_channels(ops::widen(whole), ops::squeeze(ops::widen(weight), {1}), dilation);
  if (node.optional_input(2))
    sum = sum + ops::along_axis(ops::widen(shaped_input(node, 2, {x.size(1)})), 1, 3);
  return ops::cast(gates ? ops::swish(sum) : sum, x.dtype());
}

Value tensor_scatter(NodeReader& node) {
  const bool wraps = node.choice<bool>("mode", {{"linear", false}, {"circular", true}});
  const Value cache = node.input(0);
  const int64_t axis = ops::normalize_axis(node.integer("axis", -2), cache.rank());
  expect(axis != 0, "the axis cannot be that of the batch");
  const Value starts = node.optional_input(2)
                           ? node.input(2)
                           : ops::broadcast_to(ops::scalar(node.graph(), 0, DType::I64), {cache.size(0)});
  expect(starts.dtype() == DType::I64, "the write indices must be int64");
  return ops::write_cache(cache, node.input(1), starts, axis, wraps);
}

Value grouped_matmul(NodeReader& node) {
  const bool is_transposed = node.flag("transB");
  const Value x = float_input(node, 0, 2);
  const Value stated = shaped_input(node, 1, float_input(node, 1, 3).shape());
  const Value weights = is_transposed ? ops::transpose(stated, {0, 2, 1}) : stated;
  const Value choices = node.input(2);
  ops::expect_rank(choices, "the group indices", 2, 2);
  expect(is_integer(choices.dtype()), "the group indices must be integers");
  require_same_shape(x.shape(), {choices.size(0), weights.size(1)}, node.graph().facts());
  const Value bias =
      node.optional_input(3) ? shaped_input(node, 3, {weights.size(0), weights.size(2)}) : Value();
  return ops::grouped_matmul(x, weights, choices, bias);
}

Value log_cumulative_sum_exp(NodeReader& node) {
  return ops::cumulative_log_sum_exp(float_input(node, 0, node.input(0).rank()), node.integer("axis", 0));
}

/// `x` after the graph `name`, if the node has it.
Value modified(NodeReader& node, std::string_view name, Value x) {
  if (!node.has(name)) return x;
  const std::vector<Binding> results = node.subgraphs().call(node.subgraph(name), {{x}});
  expect(results.size() == 1 && results[0].value && results[0].value.dtype() == x.dtype(),
         fmt::format("{} must give one tensor of {}", name, long_name(x.dtype())));
  require_same_shape(results[0].value.shape(), x.shape(), node.graph().facts());
  return results[0].value;
}

Value flex_attention(NodeReader& node) {
  const Value query = float_input(node, 0, 4);
  const Value key = float_input(node, 1, 4);
  const Value value = shaped_input(node, 2, {key.size(0), key.size(1), key.size(2), node.input(2).size(-1)});
  ops::AttentionOptions options;
  if (node.has("scale")) options.scale = node.real("scale");
  Value scores = ops::attention(query, key, value, options).scores;
  if (node.has("softmax_precision")) scores = ops::cast(scores, dtype_of(node.integer("softmax_precision")));
  expect(is_float(scores.dtype()), "softmax_precision must be a type of float");
  const Value weights = modified(node, "prob_mod", ops::softmax(modified(node, "score_mod", scores), {-1}));
  // The query heads that share a value head are rows of one product.
  const Dim rows = floor_div(query.size(1), key.size(1)) * query.size(2);
  const Value grouped = ops::reshape(ops::widen(weights), {key.size(0), key.size(1), rows, key.size(2)});
  const Value result = ops::matmul(grouped, ops::cast(value, grouped.dtype()));
  return ops::cast(ops::reshape(result, {query.size(0), query.size(1), query.size(2), value.size(3)}),
                   query.dtype());
}

constexpr auto kOperators = std::to_array<Operator>({
    {"CausalConvWithState", 27, causal_conv},
    {"Det", 11, [](NodeReader& node) { return ops::determinant(node.input(0)); }},
    {"GroupedMatMul", 29, grouped_matmul},
    {"LinearAttention", 27, linear_attention},
    {"LogCumSumExp", 29, log_cumulative_sum_exp},
    {"TensorScatter", 24, tensor_scatter},
    {"ai.onnx.preview.FlexAttention", 1, flex_attention},
});

}  // namespace

std::span<const Operator> sequence_model_operators() { return kOperators; }

}  // namespace supple::onnx
