// ONNX Runtime's GroupQueryAttention and RotaryEmbedding, of which its language models are made.
#include <array>

#include "base/text.h"
#include "onnx/operators/microsoft.h"
#include "ops/attention.h"
#include "ops/data_checks.h"
#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/normalization.h"

namespace supple::onnx {
namespace {

/// Rotates [batch, heads, length, features] by the rows of two tables, at [batch, length] positions.
Value rotate_at(Value x, Value positions, Value cosines, Value sines, bool interleaved) {
  ops::expect_rank(positions, "position_ids", 2, 2);
  const auto angles = [&](Value table) {
    ops::expect_rank(table, "a table of angles", 2, 2);
    return ops::unsqueeze(ops::gather(table, positions, 0), {1});
  };
  const Value cosine = angles(cosines);
  return ops::rotate_pairs(x, cosine, angles(sines), interleaved);
}

/// For each of the I64 `starts`, a row of `count` consecutive positions.
Value runs_from(Value starts, const Dim& count) {
  return ops::reshape(starts, {product(starts.shape()), 1}) + ops::iota(starts.graph(), count);
}

Value rotary_embedding(NodeReader& node) {
  refuse_flags(node, {"is_packed_batching"});
  if (stated_scale(node).value_or(1) != 1) throw UnsupportedError("a scale other than 1 is not supported");
  node.ignore({"num_heads"});
  const Value input = node.input(0);
  const Value cosines = node.input(2);
  ops::expect_rank(input, "the input", 3, 4);
  const Dim rotated = 2 * cosines.size(-1);
  const int64_t stated = node.integer("rotary_embedding_dim", 0);
  Value x = input;
  if (input.rank() == 3) {
    // Where whole heads turn, the tables give their size.
    expect(rotated != 0, "the tables of angles are empty");
    x = ops::split_heads(
        input, stated == 0 ? floor_div(input.size(2), rotated) : bounded_size(node, "num_heads", 1));
  }
  const Dim wanted = stated == 0 ? x.size(3) : stated;
  node.graph().facts().require_equal(rotated, wanted,
                                     Message("tables of shape ")
                                         << cosines.shape() << " cannot turn " << wanted << " features");
  Value positions = node.input(1);
  if (positions.rank() < 2) positions = runs_from(ops::reshape(positions, {}), x.size(2));
  const Value result = rotate_at(x, positions, cosines, node.input(3), node.flag("interleaved"));
  return input.rank() == 3 ? ops::merge_heads(result) : result;
}

void refuse_special_caches(NodeReader& node) {
  refuse_flags(node, {"sliding_window_cache", "qk_output"});
  node.ignore({"kv_cache_bit_width"});
  for (const std::string_view name : {"k_quant_type", "v_quant_type"})
    node.choice<bool>(name, {{"NONE", true}});
  refuse_inputs(node, {{12, "k_scale"}, {13, "v_scale"}});
}

/// The query, key and value as [batch, heads, length, features], after any norm.
std::array<Value, 3> grouped_heads(NodeReader& node) {
  const int64_t query_heads = bounded_size(node, "num_heads", 1);
  const int64_t shared_heads = bounded_size(node, "kv_num_heads", 1);
  std::vector<Value> parts = {node.input(0), node.optional_input(1), node.optional_input(2)};
  if (!parts[1] && !parts[2]) {
    const Dim features = floor_div(parts[0].size(-1), query_heads + (2 * shared_heads));
    parts =
        ops::split(parts[0], -1, {features * query_heads, features * shared_heads, features * shared_heads});
  }
  expect(parts[1] && parts[2], "the key and the value must be given together");
  const float shared_epsilon = static_cast<float>(node.real("qk_norm_epsilon", 1e-6F));
  const auto normalized = [&](Value x, size_t position, std::string_view name) {
    const double epsilon = node.real(name, shared_epsilon);
    const Value weight = node.optional_input(position);
    return weight ? ops::rms_norm(x, {-1}, weight, epsilon) : x;
  };
  return {normalized(ops::split_heads(parts[0], query_heads), 14, "q_norm_epsilon"),
          normalized(ops::split_heads(parts[1], shared_heads), 15, "k_norm_epsilon"),
          ops::split_heads(parts[2], shared_heads)};
}

/// An input with a count for each sequence, as an I64 vector.
Value per_sequence(Value counts, const Dim& batch) {
  return ops::cast(ops::reshape(counts, {batch}), DType::I64);
}

/// Where each sequence's last `count` tokens start, given its length with them. A first prompt may be padded
/// beyond its length, and a later one says how much of it is real.
Value start_of_last(NodeReader& node, Value lengths, const Dim& count) {
  const Value real = node.optional_input(16);
  return ops::maximum(lengths - (real ? per_sequence(real, lengths.size(0)) : ops::size_like(lengths, count)),
                      0);
}

Value rotary_positions(NodeReader& node, Value starts, const Dim& count, const Dim& total) {
  const Value stated = node.optional_input(9);
  if (!stated) return runs_from(starts, count);
  ops::expect_rank(stated, "position_ids", 2, 2);
  // A first prompt counts on from the first element.
  const Value first = ops::slice(ops::slice(stated, 0, 0, 1), 1, 0, 1);
  const Value is_first_prompt = ops::cast(ops::size_like(starts, is_equal(count, total)), DType::Bool);
  return ops::where(is_first_prompt, first + ops::iota(node.graph(), count), stated);
}

/// The masks that hide what lies beyond each sequence, in its future, or before its window.
std::vector<Value> position_masks(NodeReader& node, Value lengths, Value starts, const Shape& scores) {
  const Value key = ops::positions(node.graph(), scores, 3);
  const Value query = ops::along_axis(starts, 0, 4) + ops::positions(node.graph(), scores, 2);
  const int64_t window = node.integer("local_window_size", -1);
  const Value end = ops::along_axis(lengths, 0, 4);
  if (!node.flag("causal", true)) {
    expect(window < 0, "local_window_size needs causal=1");
    return {ops::less(key, end)};
  }
  std::vector<Value> masks = {ops::less(key, ops::minimum(query + 1, end))};
  if (window >= 0) masks.push_back(ops::less(query - key, ops::size_like(key, window)));
  return masks;
}

Value group_query_attention(NodeReader& node) {
  refuse_special_caches(node);
  auto [query, key, value] = grouped_heads(node);
  const Dim total = node.size(6);
  const Shape scores = {query.size(0), query.size(1), query.size(2), total};
  node.graph().facts().require_at_most(scores[2], total,
                                       Message("total_sequence_length is ")
                                           << total << ", but there are " << scores[2] << " queries");
  const Value lengths = per_sequence(node.input(5), scores[0]) + 1;
  const Value query_starts = start_of_last(node, lengths, scores[2]);
  const Value key_starts = start_of_last(node, lengths, key.size(2));

  const bool interleaved = node.flag("rotary_interleaved");
  if (node.flag("do_rotary")) {
    const Value positions = rotary_positions(node, query_starts, scores[2], total);
    query = rotate_at(query, positions, node.input(7), node.input(8), interleaved);
    key = rotate_at(key, ops::slice(positions, 1, 0, key.size(2)), node.input(7), node.input(8), interleaved);
  }

  const auto past = [&](size_t position, Value added) {
    const Value stated = node.optional_input(position);
    if (stated) ops::expect_rank(stated, "a cache", 4, 4);
    return stated ? stated : ops::narrow(added, 2, 0, 0);
  };
  const Value past_key = past(3, key);
  ops::require_between(lengths, 0, total,
                       Message("seqlens_k does not suit a total_sequence_length of ") << total);
  ops::require_between(key_starts, 0, past_key.size(2),
                       Message("seqlens_k does not suit a cache of length ") << past_key.size(2));
  // A cache that has room keeps its size, and any other grows to the total.
  const Dim capacity = max(past_key.size(2), total);
  key = ops::write_cache(past_key, key, key_starts, capacity);
  value = ops::write_cache(past(4, value), value, key_starts, capacity);
  node.set_output(1, key);
  node.set_output(2, value);

  ops::AttentionOptions options = {stated_scale(node), node.real("softcap", 0),
                                   position_masks(node, lengths, query_starts, scores)};
  if (const Value bias = node.optional_input(10))
    options.masks.insert(options.masks.begin(), ops::slice(bias, -1, 0, total));
  if (node.integer("smooth_softmax", -1) == 1) options.sink = ops::scalar_like(query, 0);
  if (const Value sink = node.optional_input(11)) options.sink = ops::along_axis(sink, 1, 4);
  const ops::Attention stages =
      ops::attention(query, ops::narrow(key, 2, 0, total), ops::narrow(value, 2, 0, total), options);
  return ops::cast(ops::merge_heads(stages.result), query.dtype());
}

constexpr auto kOperators = std::to_array<Operator>({
    {"com.microsoft.GroupQueryAttention", 1, group_query_attention},
    {"com.microsoft.RotaryEmbedding", 1, rotary_embedding},
});

}  // namespace

std::span<const Operator> microsoft_decoder_operators() { return kOperators; }

}  // namespace supple::onnx
