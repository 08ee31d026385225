#include "passes/padding_packer.h"

#include "graph/reshaping.h"
#include "ops/math.h"
#include "ops/reductions.h"

namespace supple::passes::padding {

using namespace primitives;  // NOLINT(google-build-using-namespace)

Packer::Packer(Value mask)
    : grid_{mask.size(0), mask.size(1)},
      tokens_(Symbol::size("tokens")),
      real_(ops::cast(mask, DType::Bool)) {
  Graph& graph = mask.graph();
  const Dim all = grid_.batch * grid_.length;
  const Value real = ops::reshape(real_, {all});
  const Value ones = ops::cast(real, DType::I64);
  // A batch of nothing but padding keeps its first position, so that every place below is in range.
  const Value count = ops::maximum(ops::reduce_sum(ones, {0}), ops::size_like(ones, min(all, 1)));
  graph.add(ReadSize(tokens_), {count});

  const Value places = ops::maximum(graph.add(Scan(ScalarOp::Add, 0), {ones}) - 1, 0);
  places_ = ops::reshape(places, mask.shape());
  // Padded positions all write to one spare element at the end.
  const Value targets = ops::where(real, places, ops::size_like(places, tokens_));
  const Value blank = ops::broadcast_to(ops::scalar_like(places, 0), {tokens_ + 1});
  const Value written = graph.add(Scatter(0, std::nullopt), {blank, ops::iota(graph, all), targets});
  const Value sources = ops::reshape(ops::narrow(written, 0, 0, tokens_), {1, tokens_});
  const Value length = ops::size_like(sources, grid_.length);
  sequences_ = sources / length;
  positions_ = sources - sequences_ * length;
}

/// Subscripts the tokens of `x`, which are laid out as `from`. `shape` is that of the padded layout.
Value Packer::take(Value x, const Shape& shape, const TokenAxes& axes, const Grid& from, Value sequences,
                   Value positions) const {
  Graph& graph = x.graph();
  const int64_t first = axes.position.axis - 1;
  // A gather's operand must be in memory, so reshaping it could cost a copy.
  if (first >= 0 && axes == grid_.axes({first}, {first + 1}) && shape[first] == grid_.batch &&
      shape[first + 1] == grid_.length) {
    return graph.add(Gather(first), {x, sequences, positions});
  }
  const Shape others = grid_.around(shape, axes);
  const Integers order = grid_.is_batch_first(axes) ? Integers{1, 3, 0, 2, 4} : Integers{3, 1, 0, 2, 4};
  const Shape leading = {from.batch, from.length, others[0], others[1], others[2]};
  const Value rows = ops::transpose(ops::reshape(x, permute(leading, inverse(order))), order);
  return ops::transpose(graph.add(Gather(0), {rows, sequences, positions}), inverse(order));
}

/// Packs a bias or a table of positions without first stretching it over the batch. Null if `source` is
/// neither.
Value Packer::pack_broadcast(Value source, const Shape& shape, const TokenAxes& axes) const {
  const int64_t axis = axes.position.axis;
  if (grid_.batch != 1 && source.size(axes.sequence.axis) != 1) return {};
  if (source.size(axis) != 1) {
    if (source.size(axis) != grid_.length || shape[axis] != grid_.length) return {};
    source = source.graph().add(Gather(axis), {source, ops::reshape(positions_, {tokens_})});
  }
  return ops::broadcast_to(source, packed_shape(shape, axes));
}

Value Packer::pack(Value padded, const TokenAxes& axes) const {
  const Shape shape = padded.shape();
  if (padded.as<Broadcast>() != nullptr) {
    if (const Value packed = pack_broadcast(padded->operands[0], shape, axes)) return packed;
  }
  return ops::reshape(take(padded, shape, axes, grid_, sequences_, positions_), packed_shape(shape, axes));
}

Value Packer::unpack(Value packed, const Shape& shape, const TokenAxes& axes) const {
  const Value zeros = ops::broadcast_to(ops::scalar_like(places_, 0), places_.shape());
  return clear(ops::reshape(take(packed, shape, axes, {1, tokens_}, zeros, places_), shape), axes);
}

Value Packer::clear(Value padded, const TokenAxes& axes) const {
  return ops::where(grid_.spread(real_, padded.shape(), axes), padded, 0);
}

}  // namespace supple::passes::padding
