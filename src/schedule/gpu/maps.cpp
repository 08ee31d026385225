#include "schedule/gpu/maps.h"

#include <algorithm>

#include "schedule/direct.h"
#include "schedule/gpu/accesses.h"
#include "shape/bounds.h"

namespace supple::schedule::gpu {
namespace {

constexpr int kSide = 32;
/// One more than a side, so that a column of the tile lies in different banks.
constexpr int kPitch = kSide + 1;

using PointAt = std::function<DimMap<Dim>(const Dim& lane)>;

void emit_results(const Nest& nest, int width, const PointAt& point_at, loop::Builder& builder) {
  const auto in_lanes = [&](const DimMap<Dim>& outer,
                            const std::function<void(const Nest&, const Dim&)>& body) {
    builder.lanes(width, width,
                  [&](const Dim& lane) { body(substitute(substitute(nest, outer), point_at(lane)), lane); });
  };
  for_points(nest.ordered, builder, [&](const DimMap<Dim>& step) {
    if (!nest.reduction)
      return in_lanes(step, [&](const Nest& one, const Dim& /*lane*/) {
        builder.store(one.buffer, one.offset, one.value);
      });
    const std::string totals = builder.declare_registers("totals", nest.term->dtype, width);
    const auto total = [&](const Dim& lane) { return loop::load(totals, nest.term->dtype, lane); };
    builder.lanes(width, width, [&](const Dim& lane) { builder.store(totals, lane, first_total(nest)); });
    for_points(nest.reduced, builder, [&](DimMap<Dim> point) {
      point.insert(step.begin(), step.end());
      in_lanes(point, [&](const Nest& one, const Dim& lane) {
        builder.store(totals, lane, accumulate(nest.reduction.value(), total(lane), one.term));
      });
    });
    in_lanes(step, [&](const Nest& one, const Dim& lane) {
      builder.store(one.buffer, one.offset, one.finish(total(lane)));
    });
  });
}

/// Calls `body` with the number of each of `count` threads.
void for_threads(const Dim& count, loop::Builder& builder, const loop::Builder::IndexedBody& body) {
  const int threads = is_at_most(count, kBlockThreads / 4) ? kBlockThreads / 4 : kBlockThreads;
  const Dim thread = builder.split_into_threads(threads);
  const Dim number = builder.split_into_tasks({ceil_div(count, threads)})[0] * threads + thread;
  builder.when(less(number, count), [&] { body(builder.let_index("group", number, count)); });
}

/// With one index, wide accesses need no extent that their width divides: the last thread takes the rest.
bool emit_line(const Nest& nest, const Gpu& gpu, loop::Builder& builder) {
  constexpr int kWidest = 8;
  if (nest.indices.size() != 1 || nest.reduction || !nest.ordered.empty()) return false;
  const Symbol& index = nest.indices[0];
  const Dim extent = index.extent();
  const Symbol even = Symbol::index("even", ceil_div(extent, kWidest) * kWidest);
  const int width = choose_width(accesses_of(substitute(nest, {{index, even}})), even, gpu);
  if (width == 1 || is_at_most(extent, kBlockThreads) || loop::is_multiple(extent, width)) return false;
  for_threads(ceil_div(extent, width), builder, [&](const Dim& group) {
    const auto point_at = [&](const Dim& lane) { return DimMap<Dim>{{index, group * width + lane}}; };
    builder.when(
        less_equal((group + 1) * width, extent), [&] { emit_results(nest, width, point_at, builder); },
        [&] {
          builder.repeat("rest", extent - group * width, [&](const Dim& lane) {
            emit_results(nest, 1, [&](const Dim& /*only*/) { return point_at(lane); }, builder);
          });
        });
  });
  return true;
}

/// The loads that are always made, that are contiguous along `across`, and that jump along `along`.
std::vector<Expr> crossing_loads(const Expr& value, const Symbol& across, const Symbol& along) {
  constexpr size_t kMostTiles = 3;
  std::vector<Expr> found;
  std::set<const ExprNode*> seen;
  const std::function<void(const Expr&)> search = [&](const Expr& expr) {
    if (!seen.insert(expr.get()).second) return;
    if (expr->kind == ExprKind::Apply) std::ranges::for_each(expr->operands, search);
    if (expr->kind == ExprKind::Load && found.size() < kMostTiles && as_dim(expr->operands[0]) != nullptr &&
        walks_along(expr, across) && depends_on(expr, along) && !walks_along(expr, along))
      found.push_back(expr);
  };
  search(value);
  return found;
}

void emit_tiles(const Nest& nest, const Symbol& across, const std::vector<Expr>& loads,
                loop::Builder& builder) {
  const Symbol& along = nest.indices.back();
  std::vector<Symbol> others(nest.indices.begin(), nest.indices.end() - 1);
  std::erase(others, across);
  const Dim thread = builder.split_into_threads(kBlockThreads);
  const std::vector<Dim> task = builder.split_into_tasks(
      {count_groups(others, 1), ceil_div(across.extent(), kSide), ceil_div(along.extent(), kSide)});
  const auto for_tile = [&](bool is_reading,
                            const std::function<void(const DimMap<Dim>&, const Dim&)>& body) {
    builder.hint_unroll("line", kSide * kSide / kBlockThreads, [&](const Dim& line) {
      const Dim slow = line * (kBlockThreads / kSide) + floor_div(thread, kSide);
      const Dim fast = mod(thread, kSide);
      const Dim& row = is_reading ? fast : slow;
      const Dim& column = is_reading ? slow : fast;
      DimMap<Dim> point = point_of(others, task[0]);
      point[across] = task[1] * kSide + row;
      point[along] = task[2] * kSide + column;
      builder.when(both(less(point[across], across.extent()), less(point[along], along.extent())),
                   [&] { body(point, row * kPitch + column); });
    });
  };
  std::map<const ExprNode*, std::string> tiles;
  for (const Expr& load : loads)
    tiles[load.get()] = builder.declare_shared("tile", load->dtype, int64_t{kSide} * kPitch);
  for_tile(true, [&](const DimMap<Dim>& point, const Dim& place) {
    for (const Expr& load : loads) builder.store(tiles[load.get()], place, substitute(load, point));
  });
  for_tile(false, [&](const DimMap<Dim>& point, const Dim& place) {
    const auto from_tile = [&](const Expr& load) {
      const auto same = std::ranges::find_if(loads, [&](const Expr& staged) {
        return staged->name == load->name && to_dims(staged->operands) == to_dims(load->operands);
      });
      return same == loads.end() ? Expr() : loop::load(tiles[same->get()], load->dtype, place);
    };
    const Nest one = substitute(replace_loads(nest, from_tile), point);
    builder.store(one.buffer, one.offset, one.value);
  });
}

bool emit_transposition(const Nest& nest, loop::Builder& builder) {
  // Most of a tile would be empty, and the cache serves so few streams well.
  const auto is_short = [](const Symbol& index) { return is_at_most(index.extent(), 7); };
  if (nest.reduction || !nest.ordered.empty() || nest.indices.size() < 2 || is_short(nest.indices.back()))
    return false;
  for (const Symbol& across : std::span(nest.indices).first(nest.indices.size() - 1)) {
    const std::vector<Expr> loads = crossing_loads(nest.value, across, nest.indices.back());
    if (loads.empty() || is_short(across)) continue;
    emit_tiles(nest, across, loads, builder);
    return true;
  }
  return false;
}

}  // namespace

void emit_map(const Nest& nest, const Gpu& gpu, loop::Builder& builder) {
  if (emit_line(nest, gpu, builder) || emit_transposition(nest, builder)) return;
  // A recurrence is long, and needs all the threads that it can get.
  const int width = nest.indices.empty() || !nest.ordered.empty()
                        ? 1
                        : choose_width(accesses_of(nest), nest.indices.back(), gpu);
  for_threads(count_groups(nest.indices, width), builder, [&](const Dim& group) {
    emit_results(
        nest, width, [&](const Dim& lane) { return point_of(nest.indices, group, width, lane); }, builder);
  });
}

}  // namespace supple::schedule::gpu
