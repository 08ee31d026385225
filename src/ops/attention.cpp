#include "ops/attention.h"

#include <limits>

#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/reductions.h"

namespace supple::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value repeat_heads(Value x, const Dim& heads) {
  const Shape from = x.shape();
  const Dim repeats = floor_div(heads, from[1]);
  x.graph().facts().require_equal(repeats * from[1], heads,
                                  Message() << heads << " query heads cannot share " << from[1] << " heads");
  const Value repeated = broadcast_to(unsqueeze(x, {2}), {from[0], from[1], repeats, from[2], from[3]});
  return reshape(repeated, {from[0], heads, from[2], from[3]});
}

Value weigh(Value scores, Value sink) {
  const Value greatest = reduce_max(scores, {-1});
  if (!sink) return where(equal(greatest, -kInfinity), 0, softmax(scores, {-1}));
  sink = broadcast_to(cast(sink, scores.dtype()), greatest.shape());
  const Value shift = maximum(greatest, sink);
  const Value e = exp(scores - shift);
  const Value sum = reduce_sum(e, {-1});
  return e * (1 / (sum + exp(sink - shift)));
}

}  // namespace

Value split_heads(Value x, const Dim& heads) {
  expect_rank(x, "a tensor whose heads are merged", 3, 3);
  x.graph().facts().require_at_most(1, heads, "the number of heads must be positive");
  return transpose(reshape(x, {x.size(0), x.size(1), heads, floor_div(x.size(2), heads)}), {0, 2, 1, 3});
}

Value merge_heads(Value x) {
  return reshape(transpose(x, {0, 2, 1, 3}), {x.size(0), x.size(2), x.size(1) * x.size(3)});
}

Attention attention(Value query, Value key, Value value, const AttentionOptions& options) {
  for (const Value& operand : {query, key, value}) {
    expect_rank(operand, "each of the query, key and value", 4, 4);
    require_same_shape({query.size(0)}, {operand.size(0)}, query.graph().facts());
  }
  const Value keys = transpose(repeat_heads(widen(key), query.size(1)), {0, 1, 3, 2});
  const Value products = matmul(widen(query), keys);
  Attention stages;
  stages.scores = products * (options.scale ? scalar_like(products, *options.scale)
                                            : 1 / sqrt(size_like(products, query.size(3))));
  stages.capped = options.cap == 0 ? stages.scores : tanh(stages.scores / options.cap) * options.cap;
  stages.masked = stages.capped;
  for (const Value& mask : options.masks) {
    const Value whole =
        broadcast_to(mask.dtype() == DType::Bool ? mask : cast(mask, products.dtype()), products.shape());
    stages.masked =
        mask.dtype() == DType::Bool ? where(whole, stages.masked, -kInfinity) : stages.masked + whole;
  }
  stages.weights = weigh(stages.masked, options.sink);
  stages.result = matmul(stages.weights, repeat_heads(cast(value, products.dtype()), query.size(1)));
  return stages;
}

Value write_cache(Value past, Value added, Value starts, const Dim& capacity) {
  Graph& graph = past.graph();
  require_same_shape({past.size(0), past.size(1), past.size(3)},
                     {added.size(0), added.size(1), added.size(3)}, graph.facts());
  const Value grown = pad(past, Shape(4, 0), {0, 0, capacity - past.size(2), 0});
  const Value kept = where(less(positions(graph, grown.shape(), 2), along_axis(starts, 0, 4)), grown, 0);
  const Shape rows = {added.size(0), added.size(1), added.size(2)};
  const auto subscript = [&](int64_t axis) { return broadcast_to(positions(graph, rows, axis), rows); };
  return graph.add(primitives::Scatter(0, std::nullopt),
                   {kept, added, subscript(0), subscript(1), subscript(2) + along_axis(starts, 0, 3)});
}

Value rotate_pairs(Value x, Value cosine, Value sine, bool interleaved) {
  const Dim pairs = cosine.size(-1);
  const std::vector<Value> parts = split(widen(x), -1, {2 * pairs, x.size(-1) - 2 * pairs});
  const int64_t step = interleaved ? 2 : 1;
  const Value real = narrow(parts[0], -1, 0, pairs, step);
  const Value imaginary = narrow(parts[0], -1, interleaved ? 1 : pairs, pairs, step);
  cosine = broadcast_to(widen(cosine), real.shape());
  sine = broadcast_to(widen(sine), real.shape());
  const std::vector<Value> products = {real * cosine, imaginary * sine, real * sine, imaginary * cosine};
  std::vector<Value> turned = {products[0] - products[1], products[2] + products[3]};
  if (interleaved) {
    const Value stacked = concat({unsqueeze(turned[0], {-1}), unsqueeze(turned[1], {-1})}, -1);
    turned = {reshape(stacked, parts[0].shape())};
  }
  if (parts[1].size(-1) != 0) turned.push_back(parts[1]);
  return cast(concat(turned, -1), x.dtype());
}

}  // namespace supple::ops
