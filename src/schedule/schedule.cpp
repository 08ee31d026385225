#include "schedule/schedule.h"

#include <algorithm>

#include "schedule/contraction_loops.h"
#include "schedule/direct.h"
#include "schedule/pixel_tiles.h"
#include "schedule/routines.h"
#include "schedule/rows.h"
#include "schedule/sliding_tiles.h"

namespace supple::schedule {
namespace {

/// With fewer rows, transposing the right operand of a product costs more than a dot product for each result.
constexpr int64_t kFewestRowsToStage = 3;
/// A load and a conversion. Every tile can afford to widen such a weight for itself.
constexpr int kCheapestFormula = 2;

/// A way to split a kernel into tasks and write their loops. The first whose condition is not 0 is taken.
struct Way {
  Dim condition;
  std::function<void(loop::Builder&)> emit;
};

Way direct_way(const Dim& condition, const Nest& nest, const Machine& machine) {
  return {condition,
          [nest, &machine](loop::Builder& builder) { emit_tasks(simplify_indices(nest), machine, builder); }};
}

std::vector<Way> contraction_ways(const Contraction& contraction, const Nest& nest,
                                  const loop::Function& function, const Dim& threads,
                                  const Machine& machine) {
  const auto way = [&](const Dim& condition, RightAccess access) {
    return Way{condition, [=, &machine](loop::Builder& builder) {
                 emit_contraction(contraction, access, threads, machine, builder);
               }};
  };
  if (slides(contraction, machine))
    return {
        {1, [=, &machine](loop::Builder& builder) { emit_sliding_tiles(contraction, machine, builder); }}};
  const Dim rows = contraction.row_count();
  if (contraction.right_is_packed(function)) {
    return {way(cost_of(contraction.right) <= kCheapestFormula ? 1 : is_less(rows, contraction.tile.rows + 1),
                RightAccess::Packed),
            way(1, RightAccess::Decoded)};
  }
  // Copying the right operand costs as much as a few rows of arithmetic.
  const Way staged = way(1, RightAccess::Staged);
  if (machine.lanes() > 1 && contraction.right_is_contiguous_along(contraction.column))
    return {way(is_less(rows, turned(int64_t{2} * contraction.tile.rows, machine.knobs.few) + 1),
                RightAccess::InPlace),
            staged};
  if (contraction.right_is_contiguous_along(contraction.depth))
    return {direct_way(is_less(rows, turned(kFewestRowsToStage, machine.knobs.few)), nest, machine), staged};
  return {staged};
}

/// For columns that are not known, and may turn out to fill no more than half a tile. Rows that short lie so
/// close together that they need no copy.
std::optional<Way> narrow_way(Contraction contraction, const Dim& threads, const Machine& machine) {
  const int64_t half = contraction.tile.columns() / 2;
  if (contraction.column.extent().is_constant() || contraction.tile.vectors < 4 || contraction.slides ||
      !contraction.right_is_contiguous_along(contraction.column))
    return std::nullopt;
  contraction.tile = choose_tile(machine, contraction.right->dtype, half);
  return Way{is_less(contraction.column.extent(), half + 1), [=, &machine](loop::Builder& builder) {
               emit_contraction(contraction, RightAccess::InPlace, threads, machine, builder);
             }};
}

std::vector<Way> nest_ways(const Nest& nest, const loop::Function& function, const Dim& threads,
                           const Machine& machine) {
  std::optional<PixelTiles> tiles = as_narrow_groups(nest, machine);
  if (const std::optional<Contraction> contraction = tiles ? std::nullopt : as_contraction(nest, machine)) {
    std::vector<Way> ways = contraction_ways(*contraction, nest, function, threads, machine);
    if (const std::optional<Way> narrow = narrow_way(*contraction, threads, machine))
      ways.insert(ways.begin(), *narrow);
    return ways;
  }
  if (!tiles) tiles = as_pixel_tiles(nest, machine);
  if (!tiles) return {direct_way(1, nest, machine)};
  return {{1, [own = *tiles, &machine](loop::Builder& builder) { emit_pixel_tiles(own, machine, builder); }}};
}

std::vector<Way> kernel_ways(const NestedKernel& nested, const loop::Function& function, const Dim& threads,
                             const Machine& machine) {
  const auto in_rows = [&](loop::Builder& builder) { emit_row_tasks(nested, machine, builder); };
  if (!nested.block)
    return nested.nests.size() > 1 ? std::vector<Way>{{1, in_rows}}
                                   : nest_ways(nested.nests[0], function, threads, machine);
  return {
      {shares_right_operands(nested) ? is_less(nested.rows.back().extent(), kFewestRowsToStage) : 1, in_rows},
      {1, [&, threads](loop::Builder& builder) { emit_block_tasks(nested, threads, machine, builder); }}};
}

}  // namespace

std::vector<loop::Version> schedule_kernel(const Kernel& kernel, const Symbol& threads,
                                           const Machine& machine) {
  if (!kernel.routine.empty()) return {{1, emit_routine(kernel, machine)}};
  // The signature and temporaries that every version starts from.
  loop::Function blank;
  loop::Builder declarations(blank);
  const NestedKernel nested = make_nests(kernel, machine, declarations);
  blank.sizes = kernel.size_symbols();
  blank.sizes.push_back(threads);
  for (const Nest& nest : nested.nests) blank.work = blank.work + nest.work(machine.lanes());
  blank.work = blank.work * product(extents_of(nested.rows));

  std::vector<loop::Version> versions;
  for (const Way& way : kernel_ways(nested, blank, threads, machine)) {
    if (way.condition == 0) continue;
    loop::Builder builder(versions.emplace_back(loop::Version{way.condition, blank}).function);
    way.emit(builder);
    if (way.condition == 1) break;
  }
  return versions;
}

void emit_within_task(const Nest& nest, const Machine& machine, loop::Builder& builder) {
  if (!nest.reduction && !as_pixel_tiles(nest, machine))
    return emit_loops(simplify_indices(nest), machine, builder);
  // The part's size follows from the number of threads, which must not change the order of a sum.
  const std::vector<Way> ways = nest_ways(nest, builder.function(), 1, machine);
  const auto general = std::ranges::find(ways, Dim(1), &Way::condition);
  builder.run_tasks_in_turn([&] { general->emit(builder); });
}

}  // namespace supple::schedule
