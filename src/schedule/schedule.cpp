#include "schedule/schedule.h"

#include "schedule/contraction_loops.h"
#include "schedule/direct.h"
#include "schedule/pixel_tiles.h"
#include "schedule/routines.h"
#include "schedule/rows.h"

namespace supple::schedule {
namespace {

/// With fewer rows, transposing the right operand of a product costs more than a dot product for each result.
constexpr int64_t kFewestRowsToStage = 3;
/// A load and a conversion. Every tile can afford to widen such a weight for itself.
constexpr int kCheapestFormula = 2;

/// Builds the versions of one kernel.
class Scheduler {
 public:
  Scheduler(const Kernel& kernel, const Symbol& threads, const Machine& machine)
      : threads_(threads), machine_(machine) {
    loop::Builder builder(blank_);
    nested_ = make_nests(kernel, machine, builder);
    blank_.sizes = kernel.size_symbols();
    blank_.sizes.push_back(threads);
    for (const Nest& nest : nested_.nests) blank_.work = blank_.work + nest.work(machine.lanes());
    blank_.work = blank_.work * product(extents_of(nested_.rows));
  }

  std::vector<loop::Version> run() {
    const Nest& nest = nested_.nests.front();
    if (nested_.block) {
      add_block_versions();
    } else if (nested_.nests.size() > 1) {
      add_version(1, [&](loop::Builder& builder) { emit_row_tasks(nested_, machine_, builder); });
    } else if (const std::optional<PixelTiles> groups = as_narrow_groups(nest, machine_)) {
      add_version(1, [&](loop::Builder& builder) { emit_pixel_tiles(*groups, machine_, builder); });
    } else if (const std::optional<Contraction> contraction = as_contraction(nest, machine_)) {
      add_contraction_versions(*contraction);
    } else if (const std::optional<PixelTiles> tiles = as_pixel_tiles(nest, machine_)) {
      add_version(1, [&](loop::Builder& builder) { emit_pixel_tiles(*tiles, machine_, builder); });
    } else {
      add_direct_version(1);
    }
    return std::move(versions_);
  }

 private:
  void add_version(const Dim& condition, const std::function<void(loop::Builder&)>& emit) {
    if (condition == 0 || (!versions_.empty() && versions_.back().condition == 1)) return;
    loop::Builder builder(versions_.emplace_back(loop::Version{condition, blank_}).function);
    emit(builder);
  }

  void add_direct_version(const Dim& condition) {
    add_version(condition, [&](loop::Builder& builder) {
      emit_tasks(simplify_indices(nested_.nests.front()), machine_, builder);
    });
  }

  void add_contraction_versions(const Contraction& contraction) {
    const auto add = [&](const Dim& condition, RightAccess access) {
      add_version(condition, [&](loop::Builder& builder) {
        emit_contraction(contraction, access, threads_, machine_, builder);
      });
    };
    const Dim rows = contraction.row_count();
    if (contraction.right_is_packed(blank_)) {
      add(cost_of(contraction.right) <= kCheapestFormula ? 1 : is_less(rows, contraction.tile.rows + 1),
          RightAccess::Packed);
      return add(1, RightAccess::Decoded);
    }
    // Copying the right operand costs as much as a few rows of arithmetic.
    if (machine_.lanes() > 1 && contraction.right_is_contiguous_along(contraction.column)) {
      add(is_less(rows, 2 * contraction.tile.rows + 1), RightAccess::InPlace);
    } else if (contraction.right_is_contiguous_along(contraction.depth)) {
      add_direct_version(is_less(rows, kFewestRowsToStage));
    }
    add(1, RightAccess::Staged);
  }

  void add_block_versions() {
    const Dim few =
        shares_right_operands(nested_) ? is_less(nested_.rows.back().extent(), kFewestRowsToStage) : 1;
    add_version(few, [&](loop::Builder& builder) { emit_row_tasks(nested_, machine_, builder); });
    add_version(1, [&](loop::Builder& builder) { emit_block_tasks(nested_, threads_, machine_, builder); });
  }

  const Symbol& threads_;
  const Machine& machine_;
  /// The signature and temporaries that every version starts from.
  loop::Function blank_;
  NestedKernel nested_;
  std::vector<loop::Version> versions_;
};

}  // namespace

std::vector<loop::Version> schedule_kernel(const Kernel& kernel, const Symbol& threads,
                                           const Machine& machine) {
  if (!kernel.routine.empty()) return {{1, emit_routine(kernel, machine)}};
  return Scheduler(kernel, threads, machine).run();
}

}  // namespace supple::schedule
