#include "schedule/gpu/panel.h"

#include <algorithm>

#include "schedule/gpu/accesses.h"

namespace supple::schedule::gpu {
namespace {

bool is_contiguous_by_line(const Operand& operand) {
  if (operand.lines.empty() || !walks_along(operand.value, operand.lines.back())) return true;
  // Both ways are, as a convolution's image may be, or something small is read along the lines.
  return walks_along(operand.value, operand.depths.back()) && !contains(operand.value, [&](const Expr& part) {
           return part->kind == ExprKind::Load && walks_along(part, operand.lines.back()) &&
                  depends_on(part, operand.depths.back());
         });
}

}  // namespace

Panel::Panel(Operand operand, DType dtype, int lines, int depth, const Gpu& gpu, loop::Builder& builder,
             std::optional<bool> is_by_line)
    : layout{dtype, lines, depth, is_by_line.value_or(is_contiguous_by_line(operand))},
      operand_(std::move(operand)),
      builder_(builder) {
  // A conversion would wait for its load, so it is left to the second move.
  Expr& value = operand_.value;
  if (value->kind == ExprKind::Apply && value->op == ScalarOp::Cast) value = Expr(value->operands[0]);
  const Symbol& contiguous = layout.is_by_line ? operand_.depths.back() : operand_.lines.back();
  const int width = std::min(choose_width({value}, contiguous, gpu), layout.is_by_line ? depth : lines);
  (layout.is_by_line ? depth_width_ : line_width_) = width;
  turns_ = ceil_div(lines * depth / width, builder.function().threads).constant_term();
  registers_ = builder.declare_registers("fetched", value->dtype, turns_ * width);
}

Dim Panel::steps() const { return ceil_div(count_groups(operand_.depths, 1), layout.depth); }

void Panel::for_groups(const std::function<void(int64_t, const Dim&, const Dim&)>& body) {
  const int lines = layout.lines / line_width_;
  const int depths = layout.depth / depth_width_;
  const int inner = layout.is_by_line ? depths : lines;
  for (int64_t turn = 0; turn < turns_; ++turn) {
    const Dim group = turn * builder_.function().threads + builder_.function().thread;
    builder_.when(less(group, Dim(lines) * depths), [&] {
      const Dim fast = mod(group, inner);
      const Dim slow = floor_div(group, inner);
      body(turn * line_width_ * depth_width_, layout.is_by_line ? slow : fast,
           layout.is_by_line ? fast : slow);
    });
  }
}

DimMap<Dim> Panel::depth_point(const Dim& step, const Dim& group, const Dim& lane) const {
  // Where no block straddles two taps of a window, all the threads share the arithmetic that finds the tap.
  if (loop::is_multiple(operand_.depths.back().extent(), layout.depth))
    return point_of(operand_.depths, step, layout.depth, group * depth_width_ + lane);
  return point_of(operand_.depths, step * (layout.depth / depth_width_) + group, depth_width_, lane);
}

void Panel::fetch(const Dim& line_block, const Dim& step) {
  const int width = line_width_ * depth_width_;
  const Dim lines = count_groups(operand_.lines, line_width_);
  for_groups([&](int64_t first, const Dim& own_line, const Dim& group) {
    const Dim line = builder_.let_index(
        "line", min(line_block * (layout.lines / line_width_) + own_line, lines - 1), lines);
    const auto load = [&](const Dim& lane) {
      DimMap<Dim> point = depth_point(step, group, layout.is_by_line ? lane : 0);
      point.merge(point_of(operand_.lines, line, line_width_, lane));
      builder_.store(registers_, first + lane, substitute(operand_.value, point));
    };
    const auto clear = [&](const Dim& lane) {
      builder_.store(registers_, first + lane, literal(0.0, operand_.value->dtype));
    };
    builder_.when(
        less(step * (layout.depth / depth_width_) + group, count_groups(operand_.depths, depth_width_)),
        [&] { builder_.lanes(width, width, load); }, [&] { builder_.lanes(width, width, clear); });
  });
}

void Panel::commit() {
  const int width = line_width_ * depth_width_;
  const int piece = std::min(width, kWideBytes / size_of(layout.dtype));
  for_groups([&](int64_t first, const Dim& line, const Dim& group) {
    for (int start = 0; start < width; start += piece) {
      builder_.lanes(piece, piece, [&](const Dim& lane) {
        builder_.store(
            layout.buffer, layout.offset(line * line_width_, group * depth_width_) + start + lane,
            cast(loop::load(registers_, operand_.value->dtype, first + start + lane), layout.dtype));
      });
    }
  });
}

}  // namespace supple::schedule::gpu
