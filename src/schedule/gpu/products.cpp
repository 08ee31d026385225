#include "schedule/gpu/products.h"

#include <algorithm>

#include "schedule/gpu/accesses.h"
#include "schedule/gpu/library.h"
#include "schedule/gpu/sums.h"
#include "shape/bounds.h"

namespace supple::schedule::gpu {
namespace {

std::vector<Symbol> depths_of(const Contraction& contraction) {
  std::vector<Symbol> depths = contraction.taps;
  depths.push_back(contraction.depth);
  return depths;
}

/// Whether two zeros add nothing to the total.
bool is_sum_of_products(const Contraction& contraction) {
  const Expr& term = contraction.nest.term;
  return contraction.nest.reduction == ScalarOp::Add &&
         (term->op == ScalarOp::Mul || is_byte_dot(term->op)) &&
         std::ranges::all_of(term->operands, [&](const Expr& operand) {
           return operand.get() == contraction.left.get() || operand.get() == contraction.right.get();
         });
}

/// The 16-bit type that holds every value of `expr`, if one is known to.
std::optional<DType> half_of(const Expr& expr) {
  if (expr->kind == ExprKind::Guard && is_false(expr->operands[2])) return half_of(expr->operands[1]);
  if (expr->kind != ExprKind::Apply || expr->op != ScalarOp::Cast || !is_half(expr->operands[0]->dtype))
    return std::nullopt;
  return expr->operands[0]->dtype;
}

/// The type in which tensor cores may take the operands.
std::optional<DType> tensor_core_type(const Contraction& contraction, const Gpu& gpu) {
  const std::optional<DType> half = half_of(contraction.right);
  if (!gpu.has_tensor_cores() || !is_sum_of_products(contraction) ||
      contraction.nest.term->dtype != DType::F32)
    return std::nullopt;
  // Gathering windows one element at a time sets the pace, and takes more registers than those tiles leave.
  if (!contraction.taps.empty() && choose_width({contraction.left}, contraction.depth, gpu) == 1)
    return std::nullopt;
  return gpu.rounds_operands || half_of(contraction.left) == half ? half : std::nullopt;
}

/// From the largest to the smallest. Each fits 32 KB of shared memory, or on tensor cores 48.
std::vector<BlockTile> tiles_for(const Contraction& contraction, bool on_tensor_cores) {
  const auto is_narrow = [&](int64_t columns) { return is_at_most(contraction.column.extent(), columns); };
  if (on_tensor_cores) {
    return {
        is_narrow(64) ? BlockTile{128, 64, 32, 32, 32, 1, true} : BlockTile{128, 128, 32, 64, 32, 1, true},
        {64, 64, 64, 32, 32, 1, true},
        {32, 32, 128, 32, 32, 4, true}};
  }
  if (size_of(contraction.nest.term->dtype) > 4) return {{64, 64, 16, 4, 4}};
  const BlockTile small = {32, 32, 64, 4, 4, 4};
  const BlockTile few_rows = {8, 32, 128, 4, 4, 16};
  const bool is_shallow = is_at_most(count_groups(depths_of(contraction), 1), 32);
  if (is_shallow) return {is_narrow(32) ? BlockTile{128, 32, 16, 4, 4} : BlockTile{64, 64, 16, 4, 4}};
  if (is_narrow(32)) return {{128, 32, 16, 4, 4}, small, few_rows};
  return {is_narrow(64) ? BlockTile{128, 64, 16, 8, 4} : BlockTile{128, 128, 16, 8, 8},
          {64, 64, 32, 8, 4, 2},
          small,
          few_rows};
}

class ProductWriter {
 public:
  ProductWriter(const Contraction& contraction, const BlockTile& tile, const Gpu& gpu, loop::Builder& builder)
      : contraction_(contraction),
        tile_(tile),
        gpu_(gpu),
        builder_(builder),
        thread_(builder.split_into_threads(tile.threads())) {
    const Shape extents = {count_groups(contraction.batch, 1), ceil_div(contraction.row_count(), tile.rows),
                           ceil_div(contraction.column.extent(), tile.columns)};
    const std::vector<Dim> task = builder.split_into_tasks(extents);
    matrix_ = point_of(contraction.batch, builder.let_index("matrix", task[0], extents[0]));
    row_block_ = builder.let_index("rows", task[1], extents[1]);
    column_block_ = builder.let_index("columns", task[2], extents[2]);
  }

  void write() {
    const Nest& nest = contraction_.nest;
    Panel left = make_panel(contraction_.left, contraction_.rows, tile_.rows);
    Panel right = make_panel(contraction_.right, {contraction_.column}, tile_.columns);
    Sums sums(tile_, left.layout, right.layout, nest.term->dtype, builder_);
    const Dim steps = left.steps();
    const auto fetch = [&](const Dim& step) {
      builder_.when(less(step, steps), [&] {
        const Dim own = builder_.let_index("next", step, steps);
        left.fetch(row_block_, own);
        right.fetch(column_block_, own);
      });
    };
    sums.fill(first_total(nest));
    fetch(0);
    builder_.repeat("step", steps, [&](const Dim& step) {
      left.commit();
      right.commit();
      fetch(step + 1);
      sums.add_product([&](const Expr& total, const Expr& a, const Expr& b, const Dim& within) {
        Expr next = accumulate(nest.reduction.value(), total, contraction_.term(a, b));
        if (is_sum_of_products(contraction_)) return next;
        return select(less(step * tile_.depth + within, count_groups(depths_of(contraction_), 1)), next,
                      total);
      });
    });
    finish(sums);
  }

 private:
  Panel make_panel(const Expr& value, const std::vector<Symbol>& lines, int count) {
    const DType dtype = tile_.on_tensor_cores ? tensor_core_type(contraction_, gpu_).value() : value->dtype;
    Panel panel({substitute(value, matrix_), lines, depths_of(contraction_)}, dtype, count, tile_.depth, gpu_,
                builder_);
    panel.layout.buffer = builder_.declare_shared("panel", dtype, panel.layout.count());
    return panel;
  }

  /// The sums pass through shared memory a few rows at a time. There the slices meet, the results fall into
  /// the order of their addresses, and one copy of the epilogue's code serves them all.
  void finish(Sums& sums) {
    constexpr int kPassBytes = 8192;
    const DType dtype = contraction_.nest.term->dtype;
    const int64_t room = gpu_.shared_bytes - shared_bytes_of(builder_.function());
    int rows = std::min(kPassBytes / std::max(size_of(dtype), 4) / tile_.columns / tile_.slices, tile_.rows);
    const auto layout = [&] { return PanelLayout{dtype, rows * tile_.slices, tile_.columns, true}; };
    while (rows > 1 && layout().count() * size_of(dtype) > room) rows /= 2;
    PanelLayout passed = layout();
    passed.buffer = builder_.declare_shared("results", dtype, passed.count());
    const int run = sums.column_run();
    builder_.repeat("pass", tile_.rows / rows, [&](const Dim& pass) {
      builder_.hint_unroll("i", sums.row_count(), [&](const Dim& i) {
        builder_.when(equal(floor_div(sums.row(i), rows), pass), [&] {
          builder_.hint_unroll("j", sums.column_count() / run, [&](const Dim& j) {
            builder_.lanes(run, run, [&](const Dim& lane) {
              builder_.store(
                  passed.buffer,
                  passed.offset(sums.slice() * rows + mod(sums.row(i), rows), sums.column(j * run + lane)),
                  sums.get(i, j * run + lane));
            });
          });
        });
      });
      store_results(passed, rows, row_block_ * tile_.rows + pass * rows);
    });
  }

  void store_results(const PanelLayout& passed, int rows, const Dim& first_row) {
    Nest nest = contraction_.nest;
    nest.term = {};
    const int width = std::min(choose_width(accesses_of(nest), contraction_.column, gpu_), 4);
    const int across = tile_.columns / width;
    const Dim groups = floor_div(contraction_.column.extent(), width);
    builder_.repeat("turn", ceil_div(rows * across, tile_.threads()), [&](const Dim& turn) {
      const Dim place = turn * tile_.threads() + thread_;
      const Dim row = floor_div(place, across);
      const Dim group = column_block_ * across + mod(place, across);
      builder_.when(both(less(row, Dim(rows)),
                         both(less(first_row + row, contraction_.row_count()), less(group, groups))),
                    [&] {
                      DimMap<Dim> point =
                          point_of(contraction_.rows,
                                   builder_.let_index("row", first_row + row, contraction_.row_count()));
                      point.insert(matrix_.begin(), matrix_.end());
                      const Dim own = builder_.let_index("group", group, groups);
                      builder_.lanes(width, width, [&](const Dim& lane) {
                        Expr total;
                        for (int slice = 0; slice < tile_.slices; ++slice) {
                          const Expr part = loop::load(
                              passed.buffer, passed.dtype,
                              passed.offset(slice * rows + row, mod(place, across) * width + lane));
                          total = total ? operation(nest.reduction.value(), {total, part}) : part;
                        }
                        point[contraction_.column] = own * width + lane;
                        const Nest one = substitute(nest, point);
                        builder_.store(one.buffer, one.offset, one.finish(total));
                      });
                    });
    });
  }

  const Contraction& contraction_;
  BlockTile tile_;
  const Gpu& gpu_;
  loop::Builder& builder_;
  Dim thread_;
  DimMap<Dim> matrix_;
  Dim row_block_;
  Dim column_block_;
};

/// The first tile that the rows fill well, and of which there are enough to keep the processors busy.
void launch_best(const Contraction& contraction, std::span<const BlockTile> tiles, Launcher::Role role,
                 Launcher& launcher) {
  const BlockTile& tile = tiles[0];
  const auto launch = [&] {
    launcher.launch(
        [&](loop::Builder& builder) { ProductWriter(contraction, tile, launcher.gpu(), builder).write(); },
        role);
  };
  if (tiles.size() == 1) return launch();
  const Dim rows = contraction.row_count();
  const Dim blocks = count_groups(contraction.batch, 1) * ceil_div(rows, tile.rows) *
                     ceil_div(contraction.column.extent(), tile.columns);
  // A tile smaller than this one is only for rows too few to fill it.
  const Expr is_busy =
      tile.rows > 32 ? less_equal(Dim(launcher.gpu().processors * 3 / 4), blocks) : truth(true);
  launcher.host().when(both(less(Dim(tiles[1].rows), rows), is_busy), launch,
                       [&] { launch_best(contraction, tiles.subspan(1), role, launcher); });
}

}  // namespace

bool pays_to_tile(const Contraction& contraction) {
  return !is_at_most(contraction.row_count(), 1) && !is_at_most(contraction.column.extent(), 7) &&
         !is_at_most(count_groups(depths_of(contraction), 1), 4) && contraction.nest.ordered.empty();
}

void launch_product(const Contraction& contraction, Launcher& launcher) {
  const bool has_rival = launcher.gpu().offers_products && is_sum_of_products(contraction) &&
                         offer_product(contraction, launcher);
  launch_best(contraction, tiles_for(contraction, tensor_core_type(contraction, launcher.gpu()).has_value()),
              has_rival ? Launcher::Role::Rival : Launcher::Role::Own, launcher);
}

}  // namespace supple::schedule::gpu
