#include "ops/matrices.h"

#include "ops/control.h"
#include "ops/data_checks.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace supple::ops {
namespace {

/// The magnitudes in the rows from `first` on, and -1 above them.
Value magnitudes_below(Value matrix, const Dim& first) {
  const Value rows = positions(matrix.graph(), matrix.shape(), 1);
  return where(less(rows, size_like(rows, first)), -1, abs(matrix));
}

/// Exchanges a column that has no pivot with the later one that has the greatest, and negates it. That keeps
/// the determinant, and leaves any zero pivot for last, where the elimination's gradient is the cofactors.
Value with_pivot(Value matrix, const Dim& number) {
  const auto lacks_pivot = [&](Value own) {
    return equal(reduce_max(magnitudes_below(narrow(own, 2, number, 1), number), {1}), 0);
  };
  Region exchanged(matrix.graph());
  Region kept(matrix.graph());
  const Value own = exchanged.capture(matrix);
  const Value columns = positions(exchanged.graph(), own.shape(), 2);
  const Value current = size_like(columns, number);
  const Value sizes = where(less(columns, current), -1, reduce_max(magnitudes_below(own, number), {1}));
  const Value chosen = where(lacks_pivot(own), arg_extreme(ScalarOp::Max, sizes, 2, Tie::First), current);
  const Value moved = gather_elements(own, broadcast_to(chosen, {own.size(0), own.size(1), 1}), 2);
  const Value result =
      where(equal(columns, current), moved, where(equal(columns, chosen), -narrow(own, 2, number, 1), own));
  const Dim is_needed = read_truth(reduce_max(lacks_pivot(matrix), {0}));
  return branch(matrix.graph(), is_needed, exchanged, {result}, kept, {kept.capture(matrix)})[0];
}

/// Clears one column of [batch, n, n] below the diagonal, and multiplies the determinants by its pivots.
Step eliminate(Region& region, const Dim& number, const std::vector<Value>& carried) {
  const Value matrix = with_pivot(carried[0], number);
  const Value rows = positions(region.graph(), matrix.shape(), 1);
  const Value diagonal = size_like(rows, number);
  const Value candidates = magnitudes_below(narrow(matrix, 2, number, 1), number);
  const Value chosen = arg_extreme(ScalarOp::Max, candidates, 1, Tie::First);
  const Value pivot_row = gather_nd(matrix, chosen, 1);
  const Value pivot = narrow(pivot_row, 2, number, 1);
  // The row on the diagonal moves to the pivot's place. No later step reads it or those above it.
  const Value swapped = where(equal(rows, chosen), narrow(matrix, 1, number, 1), matrix);
  const Value is_idle = logical_or(less_equal(rows, diagonal), equal(pivot, 0));
  const Value factors = where(is_idle, 0, narrow(swapped, 2, number, 1) / pivot);
  const Value signed_pivot = cast(where(equal(chosen, diagonal), pivot, -pivot), DType::F64);
  return {{swapped - factors * pivot_row, carried[1] * signed_pivot}};
}

/// A vector of `size` zeros, but for `values` at `places`.
Value placed(Value values, Value places, const Dim& size) {
  return scatter_elements(broadcast_to(scalar_like(values, 0), {size}), places, values, 0, std::nullopt);
}

}  // namespace

Value determinant(Value x) {
  expect_rank(x, "the input", 2);
  expect(is_float(x.dtype()), "the input must hold floats");
  x.graph().facts().require_equal(x.size(-2), x.size(-1),
                                  Message("the matrices of ") << x.shape() << " are not square");
  const Dim size = x.size(-1);
  Shape batch = x.shape();
  batch.resize(batch.size() - 2);
  // In float64, a product of pivots does not overflow on its way to a result that fits.
  Value result = broadcast_to(scalar(x.graph(), 1, DType::F64), {product(batch), 1, 1});
  if (size != 0)
    result = repeat(x.graph(), size, {reshape(widen(x), {product(batch), size, size}), result}, eliminate)[1];
  return cast(reshape(result, batch), x.dtype());
}

Value grouped_matmul(Value x, Value weights, Value choices, Value bias) {
  // The rows are sorted by group into tiles of one height, and each tile is one product. No tile is higher
  // than an average group, so padding at most doubles the work.
  constexpr int64_t kHighestTile = 64;
  Graph& graph = x.graph();
  const Dim groups = weights.size(0);
  const Dim count = product(choices.shape());
  const Dim height = clamp(floor_div(count, max(groups, 1)), 1, kHighestTile);
  const Value group = reshape(cast(choices, DType::I64), {count});
  require_between(group, 0, groups - 1, Message("each group index must be from 0 to ") << groups - 1);
  const Value members = cast(one_hot(group, groups, 1), DType::I64);
  const Value rank = gather_nd(cumulative(ScalarOp::Add, members, 0, true, false), unsqueeze(group, {1}), 1);
  const Value tile_height = size_like(group, height);
  const Value group_tiles = (squeeze(reduce_sum(members, {0}), {0}) + tile_height - 1) / tile_height;
  const Dim tiles = read_count(reduce_sum(group_tiles, {0}));
  const Value slot =
      gather(cumulative(ScalarOp::Add, group_tiles, 0, true, false), group, 0) * tile_height + rank;
  const Value row = reshape(broadcast_to(positions(graph, choices.shape(), 0), choices.shape()), {count});
  const Value tile_rows = reshape(placed(row, slot, tiles * height), {tiles, height});
  const Value tile_group = placed(group, slot / tile_height, tiles);

  const auto step = [&](Region& region, const Dim& number, const std::vector<Value>& /*carried*/) {
    const auto at = [&](Value list, const Dim& position) {
      return squeeze(narrow(region.capture(list), 0, position, 1), {0});
    };
    const Value matrix = widen(at(weights, read_count(at(tile_group, number))));
    return Step{{}, {matmul(widen(gather(region.capture(x), at(tile_rows, number), 0)), matrix)}};
  };
  const Value products = reshape(repeat(graph, tiles, {}, step)[0], {tiles * height, weights.size(2)});
  const Value result = gather(products, reshape(slot, choices.shape()), 0);
  return cast(bias ? result + widen(gather(bias, choices, 0)) : result, x.dtype());
}

}  // namespace supple::ops
