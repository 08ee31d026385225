// Attention and rotary position embeddings.
#include "ops/attention.h"

#include <array>
#include <limits>

#include "base/error.h"
#include "onnx/operators.h"
#include "onnx/tensors.h"
#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/movement.h"

namespace supple::onnx {
namespace {

/// An input as [batch, heads, length, features]. One of rank 3 takes its number of heads from an attribute.
Value by_heads(NodeReader& node, size_t position, std::string_view heads) {
  node.ignore({heads});
  const Value x = node.input(position);
  ops::expect_rank(x, "input " + std::to_string(position), 3, 4);
  return x.rank() == 4 ? x : ops::split_heads(x, node.integer(heads));
}

/// A mask that stops short of the last key excludes the keys that it does not reach.
Value lengthen_mask(Value mask, const Dim& keys) {
  ops::expect_rank(mask, "the mask", 1, 4);
  mask.graph().facts().require_at_most(
      mask.size(-1), keys, Message("the mask ") << mask.shape() << " is longer than the " << keys << " keys");
  const Shape before(mask.rank(), 0);
  Shape after = before;
  after.back() = keys - mask.size(-1);
  if (mask.dtype() == DType::Bool) return ops::pad(mask, before, after);
  mask = ops::to_real(mask);
  return ops::pad(mask, before, after, ops::scalar_like(mask, -std::numeric_limits<double>::infinity()));
}

/// The masks that follow from positions: of padding, of the future, and of a sliding window.
/// `cached` keys come before the first query, unless the node gives the number of real keys.
std::vector<Value> position_masks(NodeReader& node, const Shape& scores, const Dim& cached) {
  const Value key = ops::positions(node.graph(), scores, 3);
  Value offset = ops::size_like(key, cached);
  std::vector<Value> masks;
  if (const Value lengths = node.optional_input(6)) {
    const Value length = ops::along_axis(lengths, 0, 4);
    masks.push_back(ops::less(key, length));
    offset = length - ops::size_like(key, scores[2]);
  }
  const Value ahead = key - (ops::positions(node.graph(), scores, 2) + offset);
  const int64_t left = node.integer("left_window_size", -1);
  const int64_t stated_right = node.integer("right_window_size", -1);
  const int64_t right = node.flag("is_causal") ? 0 : stated_right;
  if (left >= 0) masks.push_back(ops::less_equal(ops::size_like(key, -left), ahead));
  if (right >= 0) masks.push_back(ops::less_equal(ahead, ops::size_like(key, right)));
  return masks;
}

Value attention(NodeReader& node) {
  const bool in_doubles = dtype_of(node.integer("softmax_precision", 1)) == DType::F64;
  const Value query = by_heads(node, 0, "q_num_heads");
  Value key = by_heads(node, 1, "kv_num_heads");
  Value value = by_heads(node, 2, "kv_num_heads");
  const Dim new_keys = key.size(2);
  if (node.optional_input(4) || node.optional_input(5)) {
    key = ops::concat({node.input(4), key}, 2);
    value = ops::concat({node.input(5), value}, 2);
  }
  node.set_output(1, key);
  node.set_output(2, value);

  ops::AttentionOptions options;
  if (node.has("scale")) options.scale = node.real("scale");
  options.cap = node.real("softcap", 0);
  const Shape scores = {query.size(0), query.size(1), query.size(2), key.size(2)};
  options.masks = position_masks(node, scores, key.size(2) - new_keys);
  if (const Value mask = node.optional_input(3))
    options.masks.insert(options.masks.begin(), node.opset() < 24 ? mask : lengthen_mask(mask, key.size(2)));

  const auto precise = [&](Value x) { return in_doubles ? ops::cast(x, DType::F64) : x; };
  const ops::Attention stages = ops::attention(precise(query), precise(key), value, options);
  const std::array shown = {stages.scores, stages.capped, stages.masked, stages.weights};
  const int64_t mode = node.integer("qk_matmul_output_mode", 0);
  expect(mode >= 0 && mode < std::ssize(shown), "qk_matmul_output_mode must be from 0 to 3");
  node.set_output(3, ops::cast(shown[mode], query.dtype()));
  const Value result = ops::cast(stages.result, query.dtype());
  return node.input(0).rank() == 3 ? ops::merge_heads(result) : result;
}

Value rotary_embedding(NodeReader& node) {
  const Value x = by_heads(node, 0, "num_heads");
  const int64_t stated = node.integer("rotary_embedding_dim", 0);
  const Dim pairs = floor_div(stated == 0 ? x.size(3) : stated, 2);
  const auto angles = [&](Value table) {
    if (const Value positions = node.optional_input(3)) table = ops::gather(table, positions, 0);
    ops::expect_rank(table, "the table of angles, once it is looked up,", 3, 3);
    require_same_shape({table.size(2)}, {pairs}, node.graph().facts());
    return ops::unsqueeze(table, {1});
  };
  const Value cosine = angles(node.input(1));
  const Value result = ops::rotate_pairs(x, cosine, angles(node.input(2)), node.flag("interleaved"));
  return node.input(0).rank() == 3 ? ops::merge_heads(result) : result;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Attention", 23, attention},
    {"RotaryEmbedding", 23, rotary_embedding},
});

}  // namespace

std::span<const Operator> attention_operators() { return kOperators; }

}  // namespace supple::onnx
