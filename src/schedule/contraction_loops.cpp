// A task computes a block of rows for one panel of columns. It walks the reduction in blocks whose part of
// the panel stays in L1, and for each runs register tiles down the rows, while prefetching the block that
// comes next. A tile's sums go through a small buffer in L1 to the epilogue, which is therefore compiled
// once, as a plain loop, however many shapes of tile there are.
#include "schedule/contraction_loops.h"

#include <algorithm>

#include "schedule/direct.h"
#include "schedule/register_tile.h"
#include "shape/bounds.h"

namespace supple::schedule {
namespace {

/// Up to this many tiles of rows, memory sets the pace.
constexpr int64_t kFewTiles = 4;
/// From this many tiles on, each requests so little of the next block that one prefetch an iteration does.
constexpr int kManyTiles = 8;

/// A run of taps and, within each, a run of the depth.
struct ReductionBlock {
  Dim number;
  Dim first_tap;
  Dim taps;
  Dim first_depth;
  Dim depth;
};

/// The rows of one register tile.
struct TileRows {
  /// The tile's number in its block, and the number of tiles there.
  Dim number;
  Dim total;
  /// Counted from the start of the block.
  Dim first;
  Dim count;
};

/// Appends loops that store `value` at each point of `indices`.
void emit_copy(const std::string& buffer, const Dim& offset, const Expr& value, std::vector<Symbol> indices,
               const Machine& machine, loop::Builder& builder) {
  Nest nest;
  nest.indices = std::move(indices);
  nest.buffer = buffer;
  nest.offset = offset;
  nest.value = value;
  emit_loops(nest, machine, builder);
}

/// Columns past the end of a panel take part in the arithmetic, and stale bits there could be slow
/// subnormals.
void clear(const std::string& buffer, const Dim& start, const Dim& count, DType dtype, const Machine& machine,
           loop::Builder& builder) {
  const Symbol position = Symbol::index("position", count);
  emit_copy(buffer, start + position, literal(0.0, dtype), {position}, machine, builder);
}

class ContractionEmitter {
 public:
  ContractionEmitter(const Contraction& contraction, RightAccess access, const Machine& machine,
                     loop::Builder& builder)
      : c_(contraction),
        access_(access),
        machine_(machine),
        builder_(builder),
        dtype_(contraction.nest.term->dtype),
        width_(contraction.tile.columns()),
        tap_count_(product(extents_of(contraction.taps))),
        left_(as_padded_load(contraction.left)) {
    const bool pads_with_zero =
        left_ && (!left_->fill || as_literal(left_->fill).value_or(Scalar{}).integer == 0);
    if (!pads_with_zero || depends_on(left_->condition, c_.depth) ||
        !stride_along(left_->load->operands[0], c_.depth)) {
      left_.reset();
    }
    if (left_ && left_->fill && stride_along(left_->load->operands[0], c_.depth) != Dim(1)) left_.reset();
    choose_reduction_blocks();
  }

  void emit_tasks(const Dim& threads) {
    // A staged left operand serves all panels, so then a task takes them all.
    const Dim panel = choose_task(left_ ? panel_count() : 1, threads);
    prepare();
    if (left_) return emit_panel(panel);
    builder_.repeat("panel", panel_count(), [&](const Dim& each) { emit_panel(each); });
  }

  void emit_block(const Dim& most_rows) {
    most_rows_ = ceil_div(most_rows, c_.tile.rows) * c_.tile.rows;
    block_rows_ = c_.row_count();
    prepare();
    builder_.repeat("panel", panel_count(), [&](const Dim& each) { emit_panel(each); });
  }

 private:
  bool stages_right() const { return access_ == RightAccess::Staged || access_ == RightAccess::Decoded; }
  Dim panel_count() const { return ceil_div(c_.column.extent(), width_); }

  /// Declares the private buffers, and fills those that serve every panel.
  void prepare() {
    sums_ = builder_.declare("sums", dtype_, (block_count_ == 1 ? Dim(c_.tile.rows) : most_rows_) * width_);
    if (stages_right())
      staged_right_ = builder_.declare("panel", dtype_, block_taps_ * block_depth_ * width_);
    if (!left_) return stage_left();
    if (!left_->fill) return;
    const Dim count = min(c_.depth.extent(), most_depth());
    zeros_ = builder_.declare("zeros", dtype_, count);
    clear(zeros_, 0, count, dtype_, machine_, builder_);
  }

  /// The most steps in a block, which stays in L1 while the tiles pass over it.
  int64_t most_depth() const {
    constexpr int64_t kBlockBytes = 32 << 10;
    return turned(std::clamp<int64_t>(kBlockBytes / (width_ * size_of(dtype_)) / 16, 2, 32),
                  machine_.knobs.depth) *
           16;
  }

  /// Whether the right operand is copied from where neighbouring taps are neighbours, as they are in the
  /// weights of a framework's convolution. A block then takes many taps, so that each line is read once.
  bool stages_across_taps() const {
    if (access_ != RightAccess::Staged || c_.right->kind != ExprKind::Load) return false;
    if (is_at_most(tap_count_, machine_.lanes() / 4) || machine_.lanes() == 1) return false;
    const Symbol tap = Symbol::index("tap", tap_count_);
    const std::optional<Dim> stride = stride_along(at_tap(c_.right, tap)->operands[0], tap);
    return stride == Dim(1) || stride == Dim(-1);
  }

  void choose_reduction_blocks() {
    constexpr int64_t kLine = 16;
    const int64_t most = stages_across_taps() ? kLine : most_depth();
    const Dim depth = c_.depth.extent();
    depth_blocks_ = max(ceil_div(depth, most), 1);
    block_depth_ = most;
    block_taps_ = 1;
    if (depth.is_constant()) {
      block_depth_ = depth_blocks_ == 1 ? depth : ceil_div(ceil_div(depth, depth_blocks_), 16) * 16;
      block_taps_ = max(ceil_div(tap_count_, ceil_div(tap_count_, max(floor_div(most, block_depth_), 1))), 1);
      if (access_ == RightAccess::Packed && depth_blocks_ != 1 && !builder_.runs_tasks_in_turn()) {
        // With few tiles, the block that is arriving must fit too.
        const Dim is_few = is_less(c_.row_count(), kFewTiles * c_.tile.rows + 1);
        block_depth_ = builder_.let("block_depth", choose(is_few, floor_div(block_depth_, 2), block_depth_));
      }
      depth_blocks_ = builder_.let("depth_blocks", max(ceil_div(depth, block_depth_), 1));
    }
    if (stages_across_taps()) block_taps_ = clamp(tap_count_, 1, kLine);
    block_count_ = max(ceil_div(tap_count_, block_taps_), 1) * depth_blocks_;
  }

  /// 1 if each thread should take whole rows, and 0 if whole columns. Rows stay in the cache of the core that
  /// wrote them, but then every thread reads all of the right operand, which takes enough rows to hide.
  Dim splits_rows(const Dim& threads) const {
    const Dim enough = threads * product(extents_of(c_.batch)) * kFewTiles * c_.tile.rows;
    return 1 - is_less(c_.row_count(), min(c_.column.extent() + 1, enough));
  }

  /// The number of blocks of rows. They are as tall as the caches like, unless that would leave threads idle.
  Dim count_blocks(const Dim& tiles, const Dim& panels, const Dim& threads) const {
    constexpr int64_t kTasksPerThread = 4;
    const Dim columns_of_tasks = max(product(extents_of(c_.batch)) * panels, 1);
    // Only the tiles of one block can overlap their arithmetic with the reading of its weights.
    const Dim keeps_together =
        is_less(tiles, 3 * kFewTiles + 1) * is_equal(mod(columns_of_tasks, threads), 0);
    const Dim wanted = max(ceil_div(tiles, most_tiles()),
                           choose(keeps_together, 1, ceil_div(threads * kTasksPerThread, columns_of_tasks)));
    return min(choose(splits_rows(threads), ceil_div(wanted, threads) * threads, wanted), tiles);
  }

  int64_t most_tiles() const { return machine_.lanes() == 1 ? 1 : turned(32, machine_.knobs.task); }

  /// Fixes the batch and the block of rows for the running task, and returns its panel.
  Dim choose_task(const Dim& panels, const Dim& threads) {
    const int64_t tile_rows = c_.tile.rows;
    const Shape batch = extents_of(c_.batch);
    const Dim rows = c_.row_count();
    const Dim tiles = ceil_div(rows, tile_rows);
    const Dim blocks = count_blocks(tiles, panels, threads);
    most_rows_ = min(most_tiles(), tiles) * tile_rows;

    Shape extents = batch;
    extents.push_back(blocks * panels);
    std::vector<Dim> task = builder_.split_into_tasks(extents);
    for (size_t i = 0; i < batch.size(); ++i)
      point_[c_.batch[i]] = builder_.let_index("batch", task[i], batch[i]);
    const Dim position = builder_.let_index("position", task.back(), extents.back());
    const Dim block_count = builder_.let("blocks", blocks);
    // Neighbouring tasks go to one thread.
    const Expr by_panel = equal(splits_rows(threads), Dim(0));
    const Dim block = builder_.let_index(
        "block", select(by_panel, mod(position, block_count), floor_div(position, panels)), blocks);
    const Dim panel = builder_.let_index(
        "panel", select(by_panel, floor_div(position, block_count), mod(position, panels)), panels);

    first_row_ = builder_.let_index("first_row", floor_div(block * tiles, block_count) * tile_rows, rows);
    const Dim end = min(floor_div((block + 1) * tiles, block_count) * tile_rows, rows);
    block_rows_ = rows.is_constant() && tiles == 1
                      ? rows
                      : builder_.let_index("last_row", end - first_row_ - 1, most_rows_) + 1;
    return panel;
  }

  /// `expr` in the running task, at a row of its block.
  Expr at_row(const Expr& expr, const Dim& row) const {
    return substitute(substitute(expr, point_),
                      pair_up(c_.rows, unflatten(first_row_ + row, extents_of(c_.rows))));
  }

  Expr at_tap(const Expr& expr, const Dim& tap) const {
    return substitute(expr, pair_up(c_.taps, unflatten(tap, extents_of(c_.taps))));
  }

  /// Computes the block's rows of the left operand into a dense buffer: this is where a prologue runs.
  void stage_left() {
    const Dim length = tap_count_ * c_.depth.extent();
    staged_left_ = builder_.declare("left", dtype_, most_rows_ * length);
    const Symbol row = Symbol::index("row", block_rows_);
    builder_.repeat("tap", tap_count_, [&](const Dim& tap) {
      emit_copy(staged_left_, row * length + tap * c_.depth.extent() + c_.depth,
                at_tap(at_row(c_.left, row), tap), {row, c_.depth}, machine_, builder_);
    });
  }

  void stage_right(const ReductionBlock& block) {
    const Symbol depth = Symbol::index("depth", block.depth);
    const Symbol column = Symbol::index("column", columns_);
    builder_.when(less(columns_, Dim(width_)), [&] {
      clear(staged_right_, 0, block.taps * block.depth * width_, dtype_, machine_, builder_);
    });
    const auto copy = [&](const Dim& tap, std::vector<Symbol> indices) {
      emit_copy(staged_right_, staged_offset(block, tap, depth, 0) + column,
                right_at(block.first_tap + tap, block.first_depth + depth, column), std::move(indices),
                machine_, builder_);
    };
    if (const Symbol tap = Symbol::index("tap", block.taps); stages_across_taps())
      return copy(tap, {depth, tap, column});
    builder_.repeat("tap", block.taps, [&](const Dim& tap) { copy(tap, {depth, column}); });
  }

  void decode_right(const ReductionBlock& block) {
    const int64_t steps = fewest_steps();
    builder_.repeat("tap", block.taps, [&](const Dim& tap) {
      builder_.repeat("step", floor_div(block.depth, steps), [&](const Dim& iteration) {
        for (int64_t i = 0; i < steps * c_.tile.vectors; ++i) {
          const Dim step = iteration * steps + i / c_.tile.vectors;
          const auto vector = static_cast<int>(i % c_.tile.vectors);
          builder_.store(staged_right_, staged_offset(block, tap, step, vector),
                         read_right(block, tap, step, vector));
        }
      });
    });
  }

  Expr right_at(const Dim& tap, const Dim& depth, const Dim& column) const {
    return right_at(c_.right, tap, depth, column);
  }

  Expr right_at(const Expr& right, const Dim& tap, const Dim& depth, const Dim& column) const {
    DimMap<Dim> point = point_;
    point.insert({{c_.depth, depth}, {c_.column, first_column_ + column}});
    return at_tap(substitute(right, point), tap);
  }

  void emit_panel(const Dim& panel) {
    first_column_ = panel * width_;
    columns_ = builder_.let("columns", min(width_, c_.column.extent() - first_column_));
    const Dim tiles = ceil_div(block_rows_, c_.tile.rows);
    // Tiles of even height request weights at an even rate. A known count of rows keeps to the two heights
    // that it needs.
    const Dim height =
        c_.row_count().is_constant()
            ? c_.tile.rows
            : builder_.let_index("height", ceil_div(block_rows_, max(tiles, 1)) - 1, c_.tile.rows) + 1;
    builder_.repeat("part", block_count_, [&](const Dim& number) {
      ReductionBlock block;
      block.number = number;
      block.first_tap = floor_div(number, depth_blocks_) * block_taps_;
      block.taps = builder_.let("taps", min(block_taps_, tap_count_ - block.first_tap));
      block.first_depth = mod(number, depth_blocks_) * block_depth_;
      block.depth = builder_.let("depth", min(block_depth_, c_.depth.extent() - block.first_depth));
      if (access_ == RightAccess::Staged) stage_right(block);
      if (access_ == RightAccess::Decoded) decode_right(block);

      builder_.repeat("tile", tiles, [&](const Dim& tile) {
        const Dim first = tile * height;
        const TileRows rows{tile, tiles, first, builder_.let("rows", min(height, block_rows_ - first))};
        dispatch_tile(block, rows, tile_heights());
        builder_.when(less_equal(block_count_ - 1, number), [&] { emit_epilogue(rows); });
      });
    });
  }

  /// The numbers of rows that a tile can have, tallest first.
  std::vector<int> tile_heights() const {
    const Dim rows = c_.row_count();
    std::vector<int> heights;
    for (int height = c_.tile.rows; height >= 1; --height) {
      const bool as_last = !rows.is_constant() || rows.constant_term() % c_.tile.rows == height;
      if ((height == c_.tile.rows || as_last) && !is_at_most(rows, height - 1)) heights.push_back(height);
    }
    return heights;
  }

  void dispatch_tile(const ReductionBlock& block, const TileRows& rows, std::span<const int> heights) {
    if (heights.empty()) return;
    builder_.when(
        heights.size() == 1 ? truth(true) : equal(rows.count, Dim(heights[0])),
        [&] { emit_tile(block, rows, heights[0]); }, [&] { dispatch_tile(block, rows, heights.subspan(1)); });
  }

  /// Whether the left operand's rows are evenly spaced and never padded, so that flattening them cancels.
  bool has_even_rows() const {
    const Symbol row = Symbol::index("row", most_rows_);
    return !left_ || (!left_->fill && stride_along(at_row(left_->load->operands[0], row), row));
  }

  /// The values of the batch and row indices at `count` rows of the block, from `first`.
  std::vector<DimMap<Dim>> row_points(const Dim& first, int count) {
    const Shape extents = extents_of(c_.rows);
    const bool counts_up = extents.size() > 1 && !has_even_rows();
    std::vector<DimMap<Dim>> points(count, point_);
    std::vector<Dim> at;
    for (int row = 0; row < count; ++row) {
      if (!counts_up || row == 0) at = unflatten(first_row_ + first + row, extents);
      if (counts_up) step_odometer(at, extents, row > 0, /*wraps_around=*/false, builder_);
      points[row].merge(pair_up(c_.rows, at));
    }
    return points;
  }

  TilePass::LeftRow left_row(const ReductionBlock& block, const Dim& row, const DimMap<Dim>& row_point,
                             const Dim& tap) {
    if (!left_)
      return {builder_.alias(staged_left_, (row * tap_count_ + tap) * c_.depth.extent() + block.first_depth),
              1};
    const Expr offset = at_tap(substitute(left_->load->operands[0], row_point), tap);
    const Expr inside = at_tap(substitute(left_->condition, row_point), tap);
    return {builder_.alias(left_->load->name, substitute(offset, {{c_.depth, block.first_depth}}), inside,
                           zeros_),
            stride_along(offset, c_.depth).value()};
  }

  Dim staged_offset(const ReductionBlock& block, const Dim& tap, const Dim& depth, int vector) const {
    return (tap * block.depth + depth) * width_ + int64_t{vector} * c_.tile.lanes;
  }

  /// A vector of the right operand, from where it lies.
  Expr read_right(const ReductionBlock& block, const Dim& tap, const Dim& depth, int vector) const {
    const int lanes = c_.tile.lanes;
    const int64_t column = int64_t{vector} * lanes;
    const Expr mask = access_ == RightAccess::InPlace ? loop::first_lanes(columns_ - column, lanes) : Expr();
    return transform(right_at(block.first_tap + tap, block.first_depth + depth, 0), [&](const Expr& part) {
      if (part->kind != ExprKind::Load) return part;
      return loop::load_vector(part->name, part->dtype, part->operands[0]->dim + column, lanes, 1, mask);
    });
  }

  Expr right_vector(const ReductionBlock& block, const Dim& tap, const Dim& depth, int vector) const {
    if (!stages_right()) return read_right(block, tap, depth, vector);
    return loop::load_vector(staged_right_, dtype_, staged_offset(block, tap, depth, vector), c_.tile.lanes);
  }

  /// The tile's share of the packed weights that come next. The tiles of a block divide that work, so memory
  /// streams for as long as they compute.
  TilePass::Stream stream_of(const ReductionBlock& block, const TileRows& rows, int sharers) {
    // Memory's latency times its bandwidth, with room to spare.
    constexpr int64_t kBytesAhead = 8 << 10;
    const Expr start = right_at(c_.main_load(builder_.function()), block.first_tap, block.first_depth, 0);
    const int64_t each = width_ / c_.period;
    const Dim length = block.taps * block.depth;
    const Dim stride = builder_.let("ahead", ceil_div(each, rows.total));
    // The first tile reads the whole block, in the time in which the stream moves on by one share.
    const Dim lead = length * (each - stride) + kBytesAhead / size_of(start->dtype);
    return {start->name, start->operands[0]->dim + lead + rows.number * length * stride,
            stride,      each * size_of(start->dtype),
            sharers,     sharers < kManyTiles ? loop::Prefetch::Near : loop::Prefetch::Far};
  }

  /// The steps that share bytes go together, so that each knows which bits are its own.
  int64_t fewest_steps() const { return mod(c_.depth.extent(), c_.period) == 0 ? c_.period : 1; }

  /// Enough steps in one iteration that the loop's own instructions do not compete with the arithmetic.
  int64_t steps_per_iteration(int height) const {
    int64_t steps = fewest_steps();
    if (height != c_.tile.rows || !c_.depth.extent().is_constant()) return steps;
    while (steps * height * c_.tile.vectors < 48 && c_.depth.extent().constant_term() % (2 * steps) == 0 &&
           steps < 4)
      steps *= 2;
    return steps;
  }

  void emit_tile(const ReductionBlock& block, const TileRows& rows, int height) {
    const std::vector<DimMap<Dim>> points = row_points(rows.first, height);
    TilePass pass{
        .tile = {height, c_.tile.vectors, c_.tile.lanes},
        .dtype = dtype_,
        .reduction = c_.nest.reduction.value(),
        .term = [&](const Expr& left, const Expr& right) { return c_.term(left, right); },
        .taps = block.taps,
        .depth = block.depth,
        .unrolled = steps_per_iteration(height),
        .left =
            [&](const Dim& tap) {
              std::vector<TilePass::LeftRow> left;
              for (int row = 0; row < height; ++row)
                left.push_back(left_row(block, rows.first + row, points[row], block.first_tap + tap));
              return left;
            },
        .right = [&](const Dim& tap, const Dim& step,
                     int vector) { return right_vector(block, tap, step, vector); },
        .sums = sums_,
        .sums_offset = sums_offset(rows),
        .continues = less(Dim(0), block.number)};
    if ((access_ != RightAccess::Packed && access_ != RightAccess::Decoded) || machine_.lanes() == 1)
      return emit_tile_pass(pass, builder_);
    const auto emit_shared_by = [&](int sharers) {
      pass.stream = stream_of(block, rows, sharers);
      emit_tile_pass(pass, builder_);
    };
    if (height < c_.tile.rows) return emit_shared_by(1);
    builder_.when(
        less(rows.total, Dim(kManyTiles)), [&] { emit_shared_by(2); }, [&] { emit_shared_by(kManyTiles); });
  }

  Dim sums_offset(const TileRows& rows) const { return block_count_ == 1 ? 0 : rows.first * width_; }

  void emit_epilogue(const TileRows& rows) {
    const Symbol row = Symbol::index("row", rows.count);
    const Symbol column = Symbol::index("column", columns_);
    const auto place = [&](const Expr& expr) {
      return substitute(at_row(expr, rows.first + row), {{c_.column, first_column_ + column}});
    };
    Nest nest;
    nest.indices = {row, column};
    nest.buffer = c_.nest.buffer;
    nest.offset = place(c_.nest.offset);
    nest.value = place(c_.nest.finish(loop::load(sums_, dtype_, sums_offset(rows) + row * width_ + column)));
    emit_loops(nest, machine_, builder_);
  }

  const Contraction& c_;
  RightAccess access_;
  const Machine& machine_;
  loop::Builder& builder_;
  DType dtype_;
  int64_t width_;
  Dim tap_count_;
  /// The left operand, if the tiles can read it where it lies.
  std::optional<PaddedLoad> left_;

  // How the reduction is cut.
  Dim block_taps_;
  Dim block_depth_;
  Dim depth_blocks_;
  Dim block_count_;

  // The running task's share.
  DimMap<Dim> point_;
  Dim most_rows_;
  Dim first_row_;
  Dim block_rows_;
  Dim first_column_;
  Dim columns_;

  // Private buffers.
  std::string sums_;
  std::string zeros_;
  std::string staged_left_;
  std::string staged_right_;
};

}  // namespace

Expr pack_right(const Contraction& contraction, const Machine& machine, loop::Builder& builder) {
  const int64_t width = contraction.tile.columns();
  const DType dtype = contraction.right->dtype;
  const Symbol& depth = contraction.depth;
  const Dim columns = contraction.column.extent();
  const Dim panel_size = depth.extent() * width;
  const std::string buffer = builder.declare("panels", dtype, ceil_div(columns, width) * panel_size);
  builder.repeat("panel", ceil_div(columns, width), [&](const Dim& panel) {
    const Symbol column =
        Symbol::index("column", builder.let("columns", min(width, columns - panel * width)));
    builder.when(less(column.extent(), Dim(width)),
                 [&] { clear(buffer, panel * panel_size, panel_size, dtype, machine, builder); });
    emit_copy(buffer, panel * panel_size + depth * width + column,
              substitute(contraction.right, {{contraction.column, panel * width + column}}), {depth, column},
              machine, builder);
  });
  return loop::load(
      buffer, dtype,
      floor_div(contraction.column, width) * panel_size + depth * width + mod(contraction.column, width));
}

void emit_contraction(const Contraction& contraction, RightAccess access, const Dim& threads,
                      const Machine& machine, loop::Builder& builder) {
  ContractionEmitter(contraction, access, machine, builder).emit_tasks(threads);
}

void emit_contraction_block(const Contraction& contraction, RightAccess access, const Dim& most_rows,
                            const Machine& machine, loop::Builder& builder) {
  ContractionEmitter(contraction, access, machine, builder).emit_block(most_rows);
}

}  // namespace supple::schedule
