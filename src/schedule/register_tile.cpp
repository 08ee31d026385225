#include "schedule/register_tile.h"

#include "base/memory.h"
#include "schedule/nest.h"

namespace supple::schedule {
namespace {

/// Requests the part of the stream that belongs to the iteration that starts at `step`.
void prefetch(const TilePass& pass, const Dim& step, loop::Builder& builder) {
  const TilePass::Stream& stream = pass.stream.value();
  const int64_t bytes = pass.unrolled * stream.bytes;
  const int64_t lines = std::max<int64_t>(bytes / static_cast<int64_t>(kAlignment) / stream.sharers, 1);
  for (int64_t i = 0; i < lines; ++i) {
    builder.prefetch(
        stream.buffer,
        stream.start + step * stream.stride + floor_div(stream.stride * pass.unrolled * i, lines),
        stream.kind);
  }
}

/// Adds one step of the reduction to `sums`, which holds a row of vectors for each of `left`.
void emit_step(const TilePass& pass, const std::vector<Expr>& sums,
               const std::vector<TilePass::LeftRow>& left, const Dim& tap, const Dim& step,
               loop::Builder& builder) {
  std::vector<Expr> right;
  for (int vector = 0; vector < pass.tile.vectors; ++vector) {
    right.push_back(loop::variable(builder.fresh("right"), pass.dtype, pass.tile.lanes));
    builder.assign(right.back(), pass.right(tap, step, vector));
  }
  for (size_t row = 0; row < left.size(); ++row) {
    const Expr element = loop::variable(builder.fresh("left"), pass.dtype, pass.tile.lanes);
    builder.assign(element, loop::load(left[row].buffer, pass.dtype, step * left[row].stride));
    for (size_t vector = 0; vector < right.size(); ++vector) {
      const Expr& sum = sums[(row * right.size()) + vector];
      builder.assign(sum, accumulate(pass.reduction, sum, pass.term(element, right[vector])));
    }
  }
}

void store_sums(const TilePass& pass, const std::vector<Expr>& sums, bool adds, loop::Builder& builder) {
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    const Dim offset = pass.sums_offset + i * pass.tile.lanes;
    builder.store(pass.sums, offset,
                  adds ? operation(pass.reduction, {sums[i], loop::load_vector(pass.sums, pass.dtype, offset,
                                                                               pass.tile.lanes)})
                       : sums[i]);
  }
}

}  // namespace

void emit_tile_pass(const TilePass& pass, loop::Builder& builder) {
  builder.isolate([&] {
    std::vector<Expr> sums;
    for (int i = 0; i < pass.tile.rows * pass.tile.vectors; ++i) {
      sums.push_back(loop::variable(builder.fresh("sum"), pass.dtype, pass.tile.lanes));
      builder.assign(sums.back(), literal(identity_of(pass.reduction, pass.dtype), pass.dtype));
    }
    builder.repeat("tap", pass.taps, [&](const Dim& tap) {
      const std::vector<TilePass::LeftRow> left = pass.left(tap);
      builder.repeat("step", floor_div(pass.depth, pass.unrolled), [&](const Dim& iteration) {
        if (pass.stream) prefetch(pass, tap * pass.depth + iteration * pass.unrolled, builder);
        for (int64_t step = 0; step < pass.unrolled; ++step)
          emit_step(pass, sums, left, tap, iteration * pass.unrolled + step, builder);
      });
    });
    builder.when(
        pass.continues, [&] { store_sums(pass, sums, true, builder); },
        [&] { store_sums(pass, sums, false, builder); });
  });
}

}  // namespace supple::schedule
