#include "schedule/window.h"

#include <algorithm>

#include "shape/bounds.h"

namespace supple::schedule {
namespace {

constexpr int64_t kMostTaps = 64;
constexpr int64_t kTilePixels = 4;

/// The part of the term that reads the image: all of it, or the left factor of a product with weights.
std::optional<PaddedLoad> image_of(const Nest& nest) {
  const bool is_product = nest.term->kind == ExprKind::Apply && nest.term->op == ScalarOp::Mul;
  return as_padded_load(is_product ? nest.term->operands[0] : nest.term);
}

/// Emits tiles along one line of pixels: a nest whose parallel indices are the pixel and the channel.
class WindowLine {
 public:
  WindowLine(Nest nest, const Machine& machine, loop::Builder& builder)
      : nest_(std::move(nest)),
        image_(image_of(nest_).value()),
        pixel_(nest_.indices[0]),
        channel_(nest_.indices[1]),
        lanes_(machine.lanes()),
        builder_(builder) {
    const Shape window = extents_of(nest_.reduced);
    for (int64_t tap = 0; tap < product(window).constant_term(); ++tap)
      taps_.push_back(pair_up(nest_.reduced, unflatten(tap, window)));
  }

  void emit() {
    const DType dtype = nest_.term->dtype;
    fill_ = builder_.declare("fill", dtype, channel_.extent());
    builder_.vector_loop(channel_.extent(), lanes_, 1, [&](const Dim& channel) {
      builder_.store(fill_, channel, image_.fill ? image_.fill : literal(0.0, dtype));
    });
    const int64_t pixels = std::min(kTilePixels, interval_of(pixel_.extent()).high);
    builder_.repeat("tile", ceil_div(pixel_.extent(), pixels),
                    [&](const Dim& tile) { emit_tile(tile * pixels, pixels); });
  }

 private:
  /// The name of the row of channels that a pixel reads at a tap.
  std::string row_for(const Dim& pixel, DimMap<Dim> point) {
    point.insert({{pixel_, pixel}, {channel_, 0}});
    const Expr offset = substitute(image_.load->operands[0], point);
    const Expr inside = substitute(image_.condition, point);
    // Two taps outside the image can have the offset of one inside, so the condition is part of the identity.
    std::vector<Dim> key = {offset->dim};
    visit(inside, [&](const Expr& part) {
      key.push_back(part->kind == ExprKind::Constant ? part->value.integer : part->dim);
    });
    const auto known = std::ranges::find(rows_, key, &Row::first);
    if (known != rows_.end()) return known->second;
    // Pixels come in ascending order, so if the first to want this row is past the end, so are the others.
    const Expr wanted = both(inside, less(pixel, pixel_.extent()));
    return rows_.emplace_back(key, builder_.alias(image_.load->name, offset, wanted, fill_)).second;
  }

  void emit_tile(const Dim& first, int64_t pixels) {
    std::vector<std::vector<std::string>> rows(pixels);
    for (int64_t i = 0; i < pixels; ++i) {
      for (const DimMap<Dim>& tap : taps_) rows[i].push_back(row_for(first + i, tap));
    }
    const DType dtype = nest_.term->dtype;
    builder_.vector_loop(channel_.extent(), lanes_, 1, [&](const Dim& channel) {
      std::vector<Expr> totals;
      for (int64_t i = 0; i < pixels; ++i) totals.push_back(loop::variable(builder_.fresh("total"), dtype));
      for (size_t tap = 0; tap < taps_.size(); ++tap) {
        DimMap<Dim> point = taps_[tap];
        point.emplace(channel_, channel);
        const bool weighted = nest_.term->kind == ExprKind::Apply;
        const Expr weight = weighted ? substitute(nest_.term->operands[1], point) : Expr();
        for (int64_t i = 0; i < pixels; ++i) {
          const Expr sample = loop::load(rows[i][tap], dtype, channel);
          const Expr term = weighted ? sample * weight : sample;
          builder_.assign(totals[i], tap == 0 ? term : accumulate(*nest_.reduction, totals[i], term));
        }
      }
      for (int64_t i = 0; i < pixels; ++i) {
        const Nest point = substitute(nest_, {{pixel_, first + i}, {channel_, channel}});
        builder_.when(less(first + i, pixel_.extent()),
                      [&] { builder_.store(point.buffer, point.offset, point.finish(totals[i])); });
      }
    });
  }

  using Row = std::pair<std::vector<Dim>, std::string>;

  Nest nest_;
  PaddedLoad image_;
  Symbol pixel_;
  Symbol channel_;
  int lanes_;
  loop::Builder& builder_;
  std::vector<DimMap<Dim>> taps_;
  std::string fill_;
  std::vector<Row> rows_;
};

}  // namespace

bool is_window(const Nest& nest, const Machine& machine) {
  if (!nest.reduction || nest.reduced.empty() || nest.indices.size() < 2 || machine.lanes() == 1)
    return false;
  const std::optional<int64_t> taps = product(extents_of(nest.reduced)).constant();
  const std::optional<PaddedLoad> image = image_of(nest);
  if (!image || !taps || *taps < 1 || *taps > kMostTaps) return false;
  const Symbol& channel = nest.indices.back();
  const Symbol& pixel = nest.indices[nest.indices.size() - 2];
  if (nest.term->kind == ExprKind::Apply && depends_on(nest.term->operands[1], pixel)) return false;
  return stride_along(image->load->operands[0], channel) == Dim(1) &&
         !depends_on(image->condition, channel) && channel.extent().is_constant() && pixel.extent() != 0;
}

void emit_window(const Nest& nest, const Machine& machine, loop::Builder& builder) {
  const std::vector<Symbol> lines(nest.indices.begin(), nest.indices.end() - 2);
  std::vector<Dim> line = builder.split_into_tasks(extents_of(lines));
  for (size_t i = 0; i < line.size(); ++i) line[i] = builder.let_index("line", line[i], lines[i].extent());
  WindowLine(fix(nest, lines, line), machine, builder).emit();
}

}  // namespace supple::schedule
