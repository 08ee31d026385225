// ONNX Runtime's Attention, QAttention and MultiHeadAttention, which share their masks.
#include <algorithm>
#include <array>

#include "onnx/operators/microsoft.h"
#include "onnx/operators/quantized.h"
#include "ops/attention.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/math.h"
#include "ops/movement.h"

namespace supple::onnx {
namespace {

/// Each is [batch, heads, length, features].
struct Heads {
  Value query;
  Value key;
  Value value;
};

/// Which keys take part, by a vector of each sequence's end. Each one's start may follow those, or else
/// 2 * batch + 2 offsets that say nothing more.
Value keys_between_bounds(Value bounds, const Shape& scores) {
  Facts& facts = bounds.graph().facts();
  const Dim& batch = scores[0];
  const Dim count = bounds.size(0);
  const Dim has_starts = facts.simplify(is_equal(count, 2 * batch));
  const Message message = Message("a mask of shape ")
                          << bounds.shape() << " does not suit a batch of " << batch;
  facts.require_at_most(1, is_equal(count, batch) + has_starts + is_equal(count, 3 * batch + 2), message);
  const Value key = ops::positions(bounds.graph(), scores, 3);
  const auto bounds_from = [&](const Dim& first) {
    return ops::along_axis(ops::narrow(ops::cast(bounds, DType::I64), 0, first, batch), 0, 4);
  };
  const Value before_end = ops::less(key, bounds_from(0));
  if (facts.equal(count, batch)) return before_end;
  const Value start = bounds_from(has_starts * batch) * ops::size_like(key, has_starts);
  return ops::logical_and(before_end, ops::less_equal(start, key));
}

/// Which keys take part, by a mask in any of its forms.
Value kept_keys(Value mask, const Shape& scores) {
  ops::expect_rank(mask, "the mask", 1, 4);
  expect(is_integer(mask.dtype()), "the mask must hold integers");
  if (mask.rank() == 1) return keys_between_bounds(mask, scores);
  if (mask.rank() < 4) return ops::greater(ops::unsqueeze(mask, ops::axis_range(1, 5 - mask.rank())), 0);
  // This one has room for the longest sequence.
  return ops::greater(ops::slice(ops::slice(mask, 2, scores[3] - scores[2], scores[3]), 3, 0, scores[3]), 0);
}

/// The keys and values start with `cached` earlier ones. `mask` and `bias` may be null.
ops::Attention attend(NodeReader& node, const Heads& heads, const Dim& cached, Value mask, Value bias) {
  Graph& graph = node.graph();
  const Shape scores = {heads.query.size(0), heads.query.size(1), heads.query.size(2), heads.key.size(2)};
  ops::AttentionOptions options = {stated_scale(node)};
  const double penalty = node.real("mask_filter_value", -10000);
  if (bias) options.masks.push_back(bias);
  if (mask)
    options.masks.push_back(ops::where(kept_keys(mask, scores), ops::scalar(graph, 0, DType::F32), penalty));
  if (node.flag("unidirectional")) {
    const Value query = ops::positions(graph, scores, 2);
    // A lone query is the last token, wherever its keys came from.
    const Dim offset = cached + is_equal(scores[2], 1) * scores[3];
    options.masks.push_back(
        ops::less_equal(ops::positions(graph, scores, 3), query + ops::size_like(query, offset)));
  }
  return ops::attention(heads.query, heads.key, heads.value, options);
}

/// The sizes of the query, key and value among `columns` merged ones.
Shape projection_sizes(NodeReader& node, const Dim& columns) {
  const Integers stated = node.integers("qkv_hidden_sizes", Integers());
  if (stated.empty()) return Shape(3, floor_div(columns, 3));
  const auto is_size = [](int64_t size) { return size >= 0 && size <= kLargestStatedSize; };
  expect(stated.size() == 3 && std::ranges::all_of(stated, is_size),
         "qkv_hidden_sizes must hold three sizes");
  return {stated.begin(), stated.end()};
}

void refuse_rotation_and_shared_buffers(NodeReader& node) {
  node.ignore({"rotary_embedding_dim"});
  refuse_flags(node, {"do_rotary", "past_present_share_buffer"});
}

/// What Attention and QAttention do with their projections. `past` stacks the earlier keys and values.
Value self_attention(NodeReader& node, const std::vector<Value>& projections, Value mask, Value past,
                     Value bias) {
  const int64_t count = bounded_size(node, "num_heads", 1);
  const auto by_heads = [&](size_t part) { return ops::split_heads(projections[part], count); };
  Heads heads = {by_heads(0), by_heads(1), by_heads(2)};
  Dim cached = 0;
  if (past) {
    ops::expect_rank(past, "past", 5, 5);
    cached = past.size(3);
    const std::vector<Value> halves = ops::split(ops::widen(past), 0, {1, 1});
    heads.key = ops::concat({ops::squeeze(halves[0], {0}), heads.key}, 2);
    heads.value = ops::concat({ops::squeeze(halves[1], {0}), heads.value}, 2);
  }
  // QAttention gives the type of its bias.
  const DType dtype = node.input(is_float(node.input(0).dtype()) ? 0 : 2).dtype();
  if (node.wants_output(1)) {
    const Value present = ops::concat({ops::unsqueeze(heads.key, {0}), ops::unsqueeze(heads.value, {0})}, 0);
    node.set_output(1, ops::cast(present, dtype));
  }
  return ops::cast(ops::merge_heads(attend(node, heads, cached, mask, bias).result), dtype);
}

Value attention(NodeReader& node) {
  refuse_rotation_and_shared_buffers(node);
  const Value weight = node.input(1);
  ops::expect_rank(weight, "the weight", 2, 2);
  const Value merged =
      plus_bias(ops::matmul(ops::widen(node.input(0)), ops::widen(weight)), node.optional_input(2));
  // The length of the past counts only in a shared buffer.
  node.optional_input(6);
  return self_attention(node, ops::split(merged, -1, projection_sizes(node, weight.size(1))),
                        node.optional_input(3), node.optional_input(4), node.optional_input(5));
}

Value quantized_attention(NodeReader& node) {
  refuse_rotation_and_shared_buffers(node);
  const ops::Quantized x = {node.input(0), node.input(3), node.optional_input(6)};
  const ops::Quantized weight = {node.input(1), node.input(4), node.optional_input(7)};
  const Value merged = plus_bias(dequantized_product(x, weight), node.input(2));
  return self_attention(node, ops::split(merged, -1, projection_sizes(node, merged.size(-1))),
                        node.optional_input(5), node.optional_input(8), {});
}

/// One part of a [batch, length, heads, parts, features] tensor, with its heads merged.
Value packed_part(Value packed, int64_t parts, int64_t part) {
  const Value x = ops::split(packed, 3, Shape(parts, 1))[part];
  return ops::reshape(x, {x.size(0), x.size(1), x.size(2) * x.size(4)});
}

Heads multi_head_inputs(NodeReader& node) {
  const int64_t count = bounded_size(node, "num_heads", 1);
  std::array parts = {node.input(0), node.optional_input(1), node.optional_input(2)};
  if (const Value packed = parts[0]; packed.rank() == 5 && !parts[1] && !parts[2]) {
    parts = {packed_part(packed, 3, 0), packed_part(packed, 3, 1), packed_part(packed, 3, 2)};
  } else if (node.input(1).rank() == 5 && !parts[2]) {
    parts = {parts[0], packed_part(parts[1], 2, 0), packed_part(parts[1], 2, 1)};
  }
  expect(parts[1] && parts[2], "the value is missing");
  ops::expect_rank(parts[0], "the query", 3, 3);
  const Value bias = node.optional_input(3);
  const Dim width = parts[0].size(2);
  const std::vector<Value> biases =
      bias ? ops::split(bias, 0, {width, width, bias.size(0) - 2 * width}) : std::vector<Value>(3);
  const auto by_heads = [&](size_t part) {
    // Keys and values that are split already come from a cache, and have had their bias.
    return parts[part].rank() == 4 ? parts[part]
                                   : ops::split_heads(plus_bias(parts[part], biases[part]), count);
  };
  return {by_heads(0), by_heads(1), by_heads(2)};
}

Value multi_head_attention(NodeReader& node) {
  refuse_inputs(node, {{8, "past_sequence_length"}, {9, "cache_indirection"}});
  Heads heads = multi_head_inputs(node);
  const Dim new_keys = heads.key.size(2);
  if (node.optional_input(6) || node.optional_input(7)) {
    heads.key = ops::concat({node.input(6), heads.key}, 2);
    heads.value = ops::concat({node.input(7), heads.value}, 2);
  }
  node.set_output(1, heads.key);
  node.set_output(2, heads.value);
  const ops::Attention stages =
      attend(node, heads, heads.key.size(2) - new_keys, node.optional_input(4), node.optional_input(5));
  node.set_output(3, ops::cast(stages.masked, heads.query.dtype()));
  return ops::cast(ops::merge_heads(stages.result), heads.query.dtype());
}

constexpr auto kOperators = std::to_array<Operator>({
    {"com.microsoft.Attention", 1, attention},
    {"com.microsoft.MultiHeadAttention", 1, multi_head_attention},
    {"com.microsoft.QAttention", 1, quantized_attention},
});

}  // namespace

std::span<const Operator> microsoft_attention_operators() { return kOperators; }

}  // namespace supple::onnx
