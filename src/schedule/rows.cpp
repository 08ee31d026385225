#include "schedule/rows.h"

#include <algorithm>

#include "schedule/contraction_loops.h"
#include "schedule/direct.h"

namespace supple::schedule {
namespace {

/// Appends loops over a nest whose row indices are all fixed.
void emit_in_row(const Nest& nest, const Machine& machine, loop::Builder& builder) {
  const std::optional<Contraction> product = is_product(nest) ? as_contraction(nest, machine) : std::nullopt;
  if (product && product->right_is_packed(builder.function())) {
    emit_contraction_block(*product, RightAccess::Packed, 1, machine, builder);
  } else {
    emit_loops(simplify_indices(nest), machine, builder);
  }
}

/// Emits nests for runs of the last row index, with the other row indices fixed.
class RunEmitter {
 public:
  RunEmitter(const NestedKernel& kernel, const std::vector<Dim>& outer, const Machine& machine,
             loop::Builder& builder)
      : kernel_(kernel), last_(kernel.rows.back()), machine_(machine), builder_(builder) {
    const DimMap<Dim> point = pair_up(std::span(kernel.rows).first(outer.size()), outer);
    for (const Nest& nest : kernel.nests) nests_.push_back(substitute(nest, point));
  }

  /// Runs every nest on one strip, which is also the block.
  void emit_only_strip(const Dim& number) {
    const Rows strip = take(*kernel_.strip, {0, last_.extent()}, number);
    emit_strip(nests_, strip, strip);
  }

  /// Runs every nest on `count` blocks, from the one numbered `first`.
  void emit_blocks(const Dim& first, const Dim& count) {
    std::vector<RightAccess> accesses;
    for (Nest& nest : nests_) accesses.push_back(is_product(nest) ? prepare(nest) : RightAccess::Staged);
    builder_.repeat("block", count, [&](const Dim& number) {
      const Rows block = take(*kernel_.block, {0, last_.extent()}, first + number);
      for (auto nest = nests_.begin(); nest != nests_.end();) {
        if (is_product(*nest)) {
          emit_product(*nest, accesses[nest - nests_.begin()], block);
          ++nest;
          continue;
        }
        const auto end = std::find_if(nest, nests_.end(), is_product);
        builder_.repeat("strip", ceil_div(block.count, kernel_.strip->most_rows), [&](const Dim& strip) {
          emit_strip({nest, end}, block, take(*kernel_.strip, block, strip));
        });
        nest = end;
      }
    });
  }

 private:
  struct Rows {
    Dim start;
    Dim count;
  };

  /// The run of that number within `whole`.
  Rows take(const NestedKernel::Run& run, const Rows& whole, const Dim& number) {
    const Dim start = builder_.let_index("start", whole.start + number * run.most_rows, last_.extent());
    const Dim count = min(run.most_rows, whole.count - number * run.most_rows);
    return {start,
            count.is_constant() ? count : builder_.let_index("last_row", count - 1, run.most_rows) + 1};
  }

  Nest at_row(const Nest& nest, const Rows& block, const Rows& strip, const Dim& row) const {
    DimMap<Dim> point = {{last_, strip.start + row}, {kernel_.strip->start, strip.start}};
    if (kernel_.block) point.emplace(kernel_.block->start, block.start);
    return substitute(nest, point);
  }

  void emit_strip(std::span<const Nest> nests, const Rows& block, const Rows& strip) {
    for (const Nest& nest : nests) {
      builder_.repeat("row", strip.count, [&](const Dim& row) {
        emit_in_row(at_row(nest, block, strip, row), machine_, builder_);
      });
    }
  }

  std::optional<Contraction> as_product(const Nest& nest) const {
    // The columns that are not known are a sequence's, and narrow panels waste less on its ragged end.
    constexpr int64_t kNarrowPanel = 32;
    std::optional<Contraction> product = as_contraction(nest, machine_);
    if (product && !product->column.extent().is_constant())
      product->tile = choose_tile(machine_, product->right->dtype, kNarrowPanel);
    return product;
  }

  /// Packs a product's right operand once for all of the task's blocks, and makes the nest read it from
  /// there.
  RightAccess prepare(Nest& nest) {
    const std::optional<Contraction> product = as_product(nest);
    if (product && product->right_is_packed(builder_.function())) return RightAccess::Packed;
    if (!product || !product->batch.empty() || !product->taps.empty()) return RightAccess::Staged;
    nest = product->nest;
    nest.term = product->term(product->left, pack_right(*product, machine_, builder_));
    return RightAccess::Cached;
  }

  void emit_product(const Nest& whole, RightAccess access, const Rows& block) {
    const Symbol row = Symbol::index("row", block.count);
    Nest nest = at_row(whole, block, block, row);
    nest.indices.insert(nest.indices.begin(), row);
    const std::optional<Contraction> product = as_product(nest);
    if (!product || !product->batch.empty()) return emit_loops(nest, machine_, builder_);
    emit_contraction_block(*product, access, kernel_.block->most_rows, machine_, builder_);
  }

  const NestedKernel& kernel_;
  Symbol last_;
  const Machine& machine_;
  loop::Builder& builder_;
  std::vector<Nest> nests_;
};

/// Makes a task of each value of the row indices but the last, and of `parts` of that one.
std::vector<Dim> split_rows(const NestedKernel& kernel, const Dim& parts, loop::Builder& builder) {
  Shape extents = extents_of(kernel.rows);
  extents.back() = parts;
  std::vector<Dim> task = builder.split_into_tasks(extents);
  for (size_t i = 0; i < task.size(); ++i) task[i] = builder.let_index("task", task[i], extents[i]);
  return task;
}

}  // namespace

void emit_row_tasks(const NestedKernel& kernel, const Machine& machine, loop::Builder& builder) {
  if (kernel.rows.empty()) {
    builder.split_into_tasks({});
    for (const Nest& nest : kernel.nests) emit_in_row(nest, machine, builder);
    return;
  }
  const std::vector<Dim> task =
      split_rows(kernel, ceil_div(kernel.rows.back().extent(), kernel.strip->most_rows), builder);
  RunEmitter(kernel, {task.begin(), task.end() - 1}, machine, builder).emit_only_strip(task.back());
}

bool shares_right_operands(const NestedKernel& kernel) {
  return std::ranges::none_of(kernel.nests, [&](const Nest& nest) {
    return is_product(nest) &&
           (nest.term->operands.size() != 2 || depends_on(nest.term->operands[1], kernel.rows.back()));
  });
}

void emit_block_tasks(const NestedKernel& kernel, const Dim& threads, const Machine& machine,
                      loop::Builder& builder) {
  // Each task packs the right operands anew, so there are only enough for the threads to end together.
  constexpr int64_t kTasksPerThread = 4;
  const Dim blocks = ceil_div(kernel.rows.back().extent(), kernel.block->most_rows);
  const Dim outer = max(product(extents_of({kernel.rows.begin(), kernel.rows.end() - 1})), 1);
  const Dim parts = min(ceil_div(threads * kTasksPerThread, outer), blocks);
  const std::vector<Dim> task = split_rows(kernel, parts, builder);
  const Dim divisor = builder.let("parts", max(parts, 1));
  const Dim first = builder.let_index("first_block", floor_div(task.back() * blocks, divisor), blocks);
  const Dim count =
      builder.let_index("last_block", floor_div((task.back() + 1) * blocks, divisor) - first - 1, blocks) + 1;
  RunEmitter(kernel, {task.begin(), task.end() - 1}, machine, builder).emit_blocks(first, count);
}

}  // namespace supple::schedule
