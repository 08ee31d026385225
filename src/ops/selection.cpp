#include "ops/selection.h"

#include "graph/sort.h"
#include "ops/control.h"
#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace supple::ops {
namespace {

Value flat(Value x) { return reshape(x, {product(x.shape())}); }

Value same(Value a, Value b) {
  const Value equals = equal(a, b);
  return is_float(a.dtype()) ? logical_or(equals, logical_and(is_nan(a), is_nan(b))) : equals;
}

/// Reads a number of elements that is known to be at most `most`.
Dim read_count(Value count, const Dim& most) {
  const Dim size = read_size(count);
  Facts& facts = count.graph().facts();
  facts.require_at_most(0, size, "a count is negative");
  facts.require_at_most(size, most, "a count is too large");
  return facts.simplify(size);
}

/// The vector with `values[i]` at `order[i]`, where `order` is a permutation.
Value unpermute(Value values, Value order) {
  return scatter_elements(broadcast_to(scalar_like(values, 0), values.shape()), order, values, 0, {});
}

/// The stable lexicographic order of the rows of a matrix, found by sorting on each column from the last.
Value row_order(Value rows) {
  Graph& graph = rows.graph();
  const Dim count = rows.size(0);
  const Dim columns = rows.size(1);
  if (columns == 1) return sorted_positions(flat(rows), 0, count);
  const auto sort_column = [&](Region& region, const Dim& number, const std::vector<Value>& carried) {
    const Value column = flat(narrow(region.capture(rows), 1, columns - 1 - number, 1));
    return Step{{gather(carried[0], sorted_positions(gather(column, carried[0], 0), 0, count), 0)}};
  };
  return repeat(graph, columns, {iota(graph, count)}, sort_column)[0];
}

}  // namespace

Value sorted_positions(Value x, int64_t axis, const Dim& count, bool descending) {
  return move_axis(x.graph().add(primitives::Sort(count, descending), {move_axis(x, axis, -1)}), -1, axis);
}

Value search_sorted(Value sorted, Value sought) {
  return sorted.graph().add(primitives::Search(), {sorted, sought});
}

Value look_up(Value x, Value keys, Value values, Value fallback) {
  expect_rank(keys, "the keys", 1, 1);
  require_same_shape(keys.shape(), values.shape(), x.graph().facts());
  expect(keys.dtype() == x.dtype(), "the keys must have the type of the input");
  if (keys.size(0) == 0) return broadcast_to(fallback, x.shape());
  const Value order = sorted_positions(keys, 0, keys.size(0));
  const Value sorted = gather(keys, order, 0);
  const Value nearest = maximum(reshape(search_sorted(sorted, flat(x)), x.shape()) - 1, 0);
  const Value is_found = same(gather(sorted, nearest, 0), x);
  return where(is_found, gather(gather(values, order, 0), nearest, 0), fallback);
}

Value count_true(Value mask) { return reshape(reduce_sum(cast(flat(mask), DType::I64), {0}), {}); }

Value true_positions(Value mask, const Dim& count) {
  return mask.graph().add(primitives::Find(count), {flat(mask)});
}

Value unravel(Value positions, const Shape& shape) {
  if (shape.empty()) return broadcast_to(scalar_like(positions, 0), {0, positions.size(0)});
  std::vector<Value> subscripts(shape.size());
  Value rest = unsqueeze(positions, {0});
  for (size_t axis = shape.size() - 1; axis > 0; --axis) {
    const Value size = size_like(rest, max(shape[axis], 1));
    const Value outer = rest / size;
    subscripts[axis] = rest - outer * size;
    rest = outer;
  }
  subscripts[0] = rest;
  return concat(subscripts, 0);
}

Distinct distinct_slices(Value x, int64_t axis, bool sorted) {
  Graph& graph = x.graph();
  const Value rows = flatten_at(move_axis(x, axis, 0), 1);
  const Dim length = rows.size(0);
  const Value order = row_order(rows);
  const Value ranks = iota(graph, length);
  const Value ordered = gather(rows, order, 0);
  const Value differs = logical_not(same(ordered, gather(ordered, maximum(ranks - 1, 0), 0)));
  const Value changes = cast(flat(reduce_max(cast(differs, DType::U8), {1})), DType::Bool);
  const Value is_first = logical_or(equal(ranks, 0), changes);

  const Dim count = read_count(count_true(is_first), length);
  const Value starts = true_positions(is_first, count);
  const Value ends = pad(starts, {-1}, {1}, size_like(starts, length));
  const Value groups = cumulative(ScalarOp::Add, cast(is_first, DType::I64), 0, false, false) - 1;
  const Distinct ascending = {gather(order, starts, 0), ends - starts, unpermute(groups, order)};
  if (sorted) return ascending;
  const Value arrival = sorted_positions(ascending.firsts, 0, count);
  return {gather(ascending.firsts, arrival, 0), gather(ascending.counts, arrival, 0),
          gather(unpermute(iota(graph, count), arrival), ascending.inverse, 0)};
}

Value suppress_overlaps(Value boxes, Value scores, const Dim& most, Value most_overlap,
                        Value score_to_exceed) {
  expect_rank(scores, "the scores", 3, 3);
  Graph& graph = boxes.graph();
  std::vector<Value> operands = {boxes, scores, most_overlap};
  if (score_to_exceed) operands.push_back(score_to_exceed);
  const Dim room = min(max(most, 0), scores.size(2));
  const Value kept = graph.add(primitives::Suppress(room), operands);

  const Value counts = flat(narrow(kept, 2, 0, 1));
  const Value ends = cumulative(ScalarOp::Add, counts, 0, false, false);
  const Value items = iota(graph, read_count(reduce_sum(counts, {0}), counts.size(0) * room));
  const Value rows = search_sorted(ends, items);
  const Value ranks = items - gather(ends - counts, rows, 0);
  const Value chosen = gather(flat(kept), rows * size_like(rows, room + 1) + ranks + 1, 0);
  const Value classes = unravel(rows, {scores.size(0), scores.size(1)});
  return transpose(concat({classes, unsqueeze(chosen, {0})}, 0), {1, 0});
}

}  // namespace supple::ops
