#include "schedule/gpu/sums.h"

#include <algorithm>

namespace supple::schedule::gpu {
namespace {

/// A thread reads this many steps of the depth at once.
constexpr int kChunk = 4;
/// Tensor cores multiply 16 rows by 8 columns, over a depth of 16.
constexpr int kMatrix = 16;

int run_of(const PanelLayout& panel, int count) { return panel.is_by_line ? 1 : std::min(count, kChunk); }

/// Line `i` of the `count` that the thread at `place` has. Neighbouring threads read neighbouring banks.
Dim own_line(const PanelLayout& panel, int count, const Dim& place, const Dim& i) {
  const int run = run_of(panel, count);
  return (floor_div(i, run) * (panel.lines / count) + place) * run + mod(i, run);
}

}  // namespace

Sums::Sums(const BlockTile& tile, PanelLayout left, PanelLayout right, DType dtype, loop::Builder& builder)
    : tile_(tile), left_(std::move(left)), right_(std::move(right)), dtype_(dtype), builder_(builder) {
  buffer_ = builder.declare_registers("sums", dtype, int64_t{row_count()} * column_count());
  const Shape extents = {tile.slices, tile.rows / tile.own_rows, tile.columns / tile.own_columns,
                         tile.on_tensor_cores ? 32 : 1};
  const std::vector<Dim> place = unflatten(builder.function().thread, extents);
  slice_ = builder.let_index("slice", place[0], extents[0]);
  down_ = builder.let_index("down", place[1], extents[1]);
  across_ = builder.let_index("across", place[2], extents[2]);
  lane_ = builder.let_index("lane", place[3], extents[3]);
}

int Sums::column_run() const { return tile_.on_tensor_cores ? 2 : run_of(right_, tile_.own_columns); }

Dim Sums::row(const Dim& i) const {
  if (!tile_.on_tensor_cores) return own_line(left_, tile_.own_rows, down_, i);
  return down_ * tile_.own_rows + i * 8 + floor_div(lane_, 4);
}

Dim Sums::column(const Dim& j) const {
  if (!tile_.on_tensor_cores) return own_line(right_, tile_.own_columns, across_, j);
  return across_ * tile_.own_columns + floor_div(j, 2) * 8 + mod(lane_, 4) * 2 + mod(j, 2);
}

Dim Sums::slot(const Dim& i, const Dim& j) const {
  if (!tile_.on_tensor_cores) return i * column_count() + j;
  return (floor_div(i, 2) * (column_count() / 2) + floor_div(j, 2)) * 4 + mod(i, 2) * 2 + mod(j, 2);
}

void Sums::for_each(const std::function<void(const Dim&, const Dim&)>& body) {
  builder_.hint_unroll("i", row_count(), [&](const Dim& i) {
    builder_.hint_unroll("j", column_count(), [&](const Dim& j) { body(i, j); });
  });
}

void Sums::fill(const Expr& value) {
  for_each([&](const Dim& i, const Dim& j) { set(i, j, value); });
}

/// A chunk of each of the thread's lines, one after the other.
std::string Sums::read_fragment(const PanelLayout& panel, int count, const Dim& place,
                                const Dim& first_step) {
  std::string fragment = builder_.declare_registers("fragment", panel.dtype, int64_t{count} * kChunk);
  const auto copy = [&](const Dim& i, const Dim& step) {
    builder_.store(fragment, i * kChunk + step,
                   loop::load(panel.buffer, panel.dtype,
                              panel.offset(own_line(panel, count, place, i), first_step + step)));
  };
  const int run = run_of(panel, count);
  builder_.hint_unroll("run", count / run, [&](const Dim& number) {
    if (panel.is_by_line) return builder_.lanes(kChunk, kChunk, [&](const Dim& step) { copy(number, step); });
    builder_.hint_unroll("k", kChunk, [&](const Dim& step) {
      builder_.lanes(run, run, [&](const Dim& lane) { copy(number * run + lane, step); });
    });
  });
  return fragment;
}

/// Four words for each 16 lines: one left operand of a tensor core, or two right ones.
std::string Sums::read_matrices(const PanelLayout& panel, int count, const Dim& place, const Dim& first_step,
                                bool is_left) {
  std::string words = builder_.declare_registers("words", DType::U32, count / 4);
  const Dim low = mod(floor_div(lane_, 8), 2) * 8;
  const Dim high = floor_div(lane_, 16) * 8;
  builder_.hint_unroll("matrix", count / kMatrix, [&](const Dim& number) {
    const Dim line = place * count + number * kMatrix + (is_left ? low : high);
    const Dim row = panel.offset(line, first_step + (is_left ? high : low)) + mod(lane_, 8) * panel.pitch();
    builder_.append({.kind = loop::StmtKind::Warp,
                     .name = words,
                     .buffer = panel.buffer,
                     .warp = panel.is_by_line ? loop::WarpOp::LoadMatrices : loop::WarpOp::LoadTransposed,
                     .arguments = {number * 4, row}});
  });
  return words;
}

void Sums::multiply_on_tensor_cores(const Dim& first_step) {
  const std::string left = read_matrices(left_, tile_.own_rows, down_, first_step, true);
  const std::string right = read_matrices(right_, tile_.own_columns, across_, first_step, false);
  builder_.hint_unroll("i", row_count() / 2, [&](const Dim& i) {
    builder_.hint_unroll("j", column_count() / 2, [&](const Dim& j) {
      builder_.append(
          {.kind = loop::StmtKind::Warp,
           .name = buffer_,
           .buffer = left,
           .fallback = right,
           .warp = left_.dtype == DType::F16 ? loop::WarpOp::MultiplyF16 : loop::WarpOp::MultiplyBF16,
           .arguments = {slot(i * 2, j * 2), i * 4, j * 2}});
    });
  });
}

void Sums::add_product(const Update& update) {
  const int chunk = tile_.on_tensor_cores ? kMatrix : kChunk;
  const int chunks = tile_.depth / chunk / tile_.slices;
  builder_.hint_unroll(
      "chunk", chunks,
      [&](const Dim& number) {
        const Dim first_step = (number * tile_.slices + slice_) * chunk;
        if (tile_.on_tensor_cores) return multiply_on_tensor_cores(first_step);
        const std::string left = read_fragment(left_, tile_.own_rows, down_, first_step);
        const std::string right = read_fragment(right_, tile_.own_columns, across_, first_step);
        builder_.hint_unroll("k", kChunk, [&](const Dim& step) {
          for_each([&](const Dim& i, const Dim& j) {
            set(i, j,
                update(get(i, j), loop::load(left, left_.dtype, i * kChunk + step),
                       loop::load(right, right_.dtype, j * kChunk + step), first_step + step));
          });
        });
      },
      std::min(chunks, 4));
}

}  // namespace supple::schedule::gpu
