#include "schedule/pixel_tiles.h"

#include <algorithm>
#include <unordered_map>

#include "shape/bounds.h"

namespace supple::schedule {
namespace {

constexpr int64_t kMostTaps = 81;
constexpr int64_t kWindowTileWidth = 4;
constexpr int64_t kLongestSide = 8;
constexpr int64_t kMostPixels = 64;

/// Whether an expression reads one contiguous row of channels, or a row of its fill value.
std::optional<PaddedLoad> as_row(const Expr& expr, const Symbol& channel) {
  std::optional<PaddedLoad> row = as_padded_load(expr);
  const bool suits =
      row && stride_along(row->load->operands[0], channel) == Dim(1) && !depends_on(row->condition, channel);
  return suits ? row : std::nullopt;
}

/// A reduction as one formula. `term_at` gives the term at a point of `order`, the reduced indices.
std::optional<PixelTiles> unroll(const Nest& nest, const std::vector<Symbol>& order,
                                 const std::function<Expr(const DimMap<Dim>&)>& term_at) {
  const Shape window = extents_of(order);
  const std::optional<int64_t> taps = product(window).constant();
  if (!taps || *taps < 2 || *taps > kMostTaps) return std::nullopt;
  Expr total;
  for (int64_t tap = 0; tap < *taps; ++tap) {
    const Expr term = term_at(pair_up(order, unflatten(tap, window)));
    total = total ? accumulate(*nest.reduction, total, term) : term;
  }
  PixelTiles tiles{
      .nest = {}, .sides = std::vector<int64_t>(nest.indices.size() - 1, 1), .interleaves = true};
  tiles.nest.indices = nest.indices;
  tiles.nest.buffer = nest.buffer;
  tiles.nest.offset = nest.offset;
  tiles.nest.value = nest.finish(total);
  tiles.sides.back() =
      std::clamp<int64_t>(interval_of(nest.indices.rbegin()[1].extent()).high, 1, kWindowTileWidth);
  return tiles;
}

bool is_weighted(const Nest& nest) {
  return nest.term->kind == ExprKind::Apply && nest.term->op == ScalarOp::Mul;
}

/// For a reduction over a small window of rows.
std::optional<PixelTiles> unroll_window(const Nest& nest) {
  if (!as_row(is_weighted(nest) ? nest.term->operands[0] : nest.term, nest.indices.back()))
    return std::nullopt;
  return unroll(nest, nest.reduced, [&](const DimMap<Dim>& point) { return substitute(nest.term, point); });
}

/// In each group of `size` lanes, repeats the run of `length` lanes that has this number.
Expr spread(const Expr& value, int64_t size, int64_t number, int64_t length, int lanes) {
  std::vector<int> picks;
  for (int lane = 0; lane < lanes; ++lane)
    picks.push_back(static_cast<int>(lane / size * size + number * length + lane % length));
  return Expr({.kind = ExprKind::Shuffle, .dtype = value->dtype, .operands = {value, value}, .picks = picks});
}

/// The multiply-adds in `value` that each add to the one before, first to last: the longest such chain.
std::vector<Expr> longest_chain(const Expr& value) {
  std::vector<Expr> longest;
  visit(value, [&](const Expr& part) {
    std::vector<Expr> chain;
    for (Expr link = part; link->kind == ExprKind::Apply && link->op == ScalarOp::MulAdd;
         link = link->operands[2])
      chain.push_back(link);
    if (chain.size() > longest.size()) longest = std::move(chain);
  });
  std::ranges::reverse(longest);
  return longest;
}

/// The period with which `index` chooses between formulas in `value`, or 1 if it does not.
int64_t period_of(const Expr& value, const Symbol& index) {
  int64_t period = 1;
  visit(value, [&](const Expr& part) {
    if (part->kind != ExprKind::Apply || part->op != ScalarOp::Equal || !as_literal(part->operands[1]))
      return;
    const Dim* selector = as_dim(part->operands[0]);
    if (selector == nullptr || !depends_on(*selector, index)) return;
    for (int64_t side = kLongestSide; side > 1; --side) {
      if (*selector == mod(index, side)) period = side;
    }
  });
  return period;
}

class TileEmitter {
 public:
  TileEmitter(const PixelTiles& tiles, const Machine& machine, loop::Builder& builder)
      : tiles_(tiles), channel_(tiles.nest.indices.back()), lanes_(machine.lanes()), builder_(builder) {}

  void emit() {
    Shape counts;
    for (size_t i = 0; i < tiles_.sides.size(); ++i)
      counts.push_back(ceil_div(tiles_.nest.indices[i].extent(), tiles_.sides[i]));
    // A task takes one line of tiles.
    std::vector<Dim> tile = builder_.split_into_tasks({counts.begin(), counts.end() - 1});
    for (size_t i = 0; i < tile.size(); ++i) tile[i] = builder_.let_index("line", tile[i], counts[i]);
    const DType dtype = tiles_.nest.value->dtype;
    discard_ = builder_.declare("discard", dtype, channel_.extent());

    visit(tiles_.nest.value, [&](const Expr& part) {
      if (const auto row = as_row(part, channel_))
        fill_row(row->fill ? row->fill : literal(0.0, part->dtype));
    });
    builder_.repeat("tile", counts.back(), [&](const Dim& last) {
      tile.push_back(last);
      const Placed placed = place(tile);
      if (!tiles_.interleaves) return emit_tile(placed);
      // Away from the edges, a few pointers and constant offsets reach everything.
      const auto [is_interior, interior] = without_edges(placed);
      builder_.when(is_interior, [&] { emit_tile(interior); }, [&] { emit_tile(placed); });
    });
  }

 private:
  /// One pixel's store, with every access a row of channels.
  struct Pixel {
    /// True if the pixel can be computed even where it lies outside the nest.
    Expr condition;
    std::string buffer;
    Expr offset;
    Expr value;
  };

  const std::string& fill_row(const Expr& value) {
    std::string& name = fills_[{value->dtype, as_literal(value).value().integer}];
    if (!name.empty()) return name;
    name = builder_.declare("fill", value->dtype, channel_.extent());
    builder_.vector_loop(channel_.extent(), lanes_, 1,
                         [&](const Dim& channel) { builder_.store(name, channel, value); });
    return name;
  }

  /// A load of the row through an alias. Unless the pixel that wants it `exists`, it may lie outside its
  /// buffer.
  Expr load_row(const PaddedLoad& row, bool exists) {
    const Expr& load = row.load;
    const Dim offset = substitute(load->operands[0]->dim, {{channel_, 0}});
    const std::string& fill = fill_row(row.fill ? row.fill : literal(0.0, load->dtype));
    // Two reads outside the image can have the offset of one inside, so the condition is part of the
    // identity.
    std::vector<Dim> key = {offset};
    visit(row.condition, [&](const Expr& part) {
      key.push_back(part->kind == ExprKind::Constant ? part->value.integer : part->dim);
      key.emplace_back(static_cast<int64_t>(part->op));
    });
    auto& known = rows_[load->name + " " + fill];
    auto found = std::ranges::find(known, key, &std::pair<std::vector<Dim>, std::string>::first);
    if (found == known.end()) {
      const Expr safe = exists ? truth(true) : in_range(offset, count_of(load->name) - channel_.extent() + 1);
      known.emplace_back(key, builder_.alias(load->name, offset, both(row.condition, safe), fill));
      aliases_.insert(known.back().second);
      found = known.end() - 1;
    }
    return loop::load(found->second, load->dtype, channel_);
  }

  /// `value` with aliases for the rows that `wanted` accepts. Other guards are left whole.
  Expr with_aliases(const Expr& value, bool exists, const std::function<bool(const Expr&)>& wanted) {
    std::unordered_map<const ExprNode*, Expr> rebuilt;
    const std::function<Expr(const Expr&)> rebuild = [&](const Expr& expr) {
      if (const auto found = rebuilt.find(expr.get()); found != rebuilt.end()) return found->second;
      Expr result = expr;
      if (const std::optional<PaddedLoad> row = as_row(expr, channel_)) {
        if (!aliases_.contains(row->load->name) && is_index_only(row->condition) && wanted(expr))
          result = load_row(*row, exists);
      } else if (expr->kind == ExprKind::Apply || expr->kind == ExprKind::Shuffle) {
        std::vector<Expr> operands;
        for (const Expr& operand : expr->operands) operands.push_back(rebuild(operand));
        result = with_operands(expr, operands);
      }
      return rebuilt[expr.get()] = result;
    };
    return rebuild(value);
  }

  static bool is_index_only(const Expr& condition) {
    return !contains(condition, [](const Expr& part) { return part->kind == ExprKind::Load; });
  }

  /// The nest in one tile, over the indices `inner`.
  struct Placed {
    Nest nest;
    std::vector<Symbol> inner;
    /// Whether the pixel lies inside the nest.
    Expr exists;
  };

  Placed place(const std::vector<Dim>& tile) const {
    std::vector<Symbol> inner;
    const Shape sides(tiles_.sides.begin(), tiles_.sides.end());
    std::vector<Dim> position = make_indices(sides, inner, "pixel");
    for (size_t i = 0; i < position.size(); ++i) position[i] = position[i] + tile[i] * sides[i];
    Nest nest =
        substitute(tiles_.nest, pair_up(std::span(tiles_.nest.indices).first(position.size()), position));
    Expr exists = truth(true);
    for (size_t i = 0; i < position.size(); ++i)
      exists = both(exists, less(position[i], tiles_.nest.indices[i].extent()));

    return {nest, inner, exists};
  }

  /// Whether every pixel of the tile exists and reads no padding, and the tile if so.
  std::pair<Expr, Placed> without_edges(Placed placed) const {
    Expr holds = placed.exists;
    placed.exists = truth(true);
    placed.nest.value = transform(placed.nest.value, [&](const Expr& part) {
      const std::optional<PaddedLoad> row = as_row(part, channel_);
      if (!row || !is_index_only(row->condition)) return part;
      holds = both(holds, row->condition);
      return row->load;
    });
    Expr everywhere = truth(true);
    const Shape extents = extents_of(placed.inner);
    for (int64_t number = 0; number < product(extents).constant_term(); ++number)
      everywhere = both(everywhere, substitute(holds, pair_up(placed.inner, unflatten(number, extents))));
    return {everywhere, placed};
  }

  void emit_tile(const Placed& placed) {
    Nest nest = placed.nest;
    const std::vector<Symbol>& inner = placed.inner;
    rows_.clear();
    const auto moves = [&](const Expr& expr) {
      return std::ranges::any_of(inner, [&](const Symbol& index) { return depends_on(expr, index); });
    };
    // The first pixel exists, so what all pixels read alike is safe. Taking that out first keeps the
    // unrolling cheap.
    nest.value = with_aliases(nest.value, true, [&](const Expr& row) { return !moves(row); });
    const bool has_only_rows = !contains(nest.value, [&](const Expr& part) {
      const bool is_access = part->kind == ExprKind::Load || part->kind == ExprKind::Guard;
      const std::optional<PaddedLoad> row = as_row(part, channel_);
      return part->kind == ExprKind::Check ||
             (is_access && moves(part) && !(row && is_index_only(row->condition)));
    });
    const bool is_branchless =
        has_only_rows && as_dim(nest.offset) != nullptr && stride_along(nest.offset, channel_) == Dim(1);

    std::vector<Pixel> pixels;
    const Shape extents = extents_of(inner);
    for (int64_t number = 0; number < product(extents).constant_term(); ++number) {
      const DimMap<Dim> point = pair_up(inner, unflatten(number, extents));
      const Expr inside = substitute(placed.exists, point);
      if (is_false(inside)) continue;
      const Nest pixel = substitute(nest, point);
      const Expr value = with_aliases(pixel.value, is_true(inside), [&](const Expr& row) {
        return row->kind == ExprKind::Guard ||
               !(is_true(inside) || is_within(row->operands[0]->dim, count_of(row->name)));
      });
      if (is_true(inside) || !is_branchless) {
        pixels.push_back({inside, pixel.buffer, pixel.offset, value});
      } else {
        pixels.push_back(
            {truth(true),
             builder_.alias(pixel.buffer, substitute(pixel.offset, {{channel_, 0}}), inside, discard_),
             channel_, value});
      }
    }
    emit_pixels(std::move(pixels));
  }

  void emit_pixels(std::vector<Pixel> pixels) {
    const bool are_certain =
        std::ranges::all_of(pixels, [](const Pixel& pixel) { return is_true(pixel.condition); });
    const std::vector<std::pair<Expr, Expr>> steps =
        tiles_.interleaves && are_certain ? interleave(pixels) : std::vector<std::pair<Expr, Expr>>();
    builder_.vector_loop(channel_.extent(), lanes_, 1, [&](const Dim& channel) {
      const DimMap<Dim> point = {{channel_, channel}};
      for (const auto& [sum, value] : steps) builder_.assign(sum, substitute(value, point));
      for (const Pixel& pixel : pixels) {
        builder_.when(pixel.condition, [&] {
          builder_.store(pixel.buffer, substitute(pixel.offset, point), substitute(pixel.value, point));
        });
      }
    });
  }

  /// Takes the pixels' sums out of their values, and returns assignments that advance them all a tap at a
  /// time. Their latencies then overlap, and what a tap loads is soon dead.
  std::vector<std::pair<Expr, Expr>> interleave(std::vector<Pixel>& pixels) {
    std::multimap<size_t, std::pair<Expr, Expr>> by_tap;
    for (Pixel& pixel : pixels) {
      const std::vector<Expr> chain = longest_chain(pixel.value);
      if (chain.empty()) continue;
      const Expr sum = loop::variable(builder_.fresh("sum"), chain.back()->dtype);
      by_tap.insert({0, {sum, chain.front()->operands[2]}});
      for (size_t tap = 0; tap < chain.size(); ++tap)
        by_tap.insert(
            {tap + 1,
             {sum, with_operands(chain[tap], {chain[tap]->operands[0], chain[tap]->operands[1], sum})}});
      pixel.value = transform(
          pixel.value, [&](const Expr& part) { return part.get() == chain.back().get() ? sum : part; });
    }
    std::vector<std::pair<Expr, Expr>> steps;
    for (const auto& [tap, step] : by_tap) steps.push_back(step);
    return steps;
  }

  const Dim& count_of(const std::string& buffer) const { return builder_.function().buffer(buffer).count; }

  const PixelTiles& tiles_;
  Symbol channel_;
  int lanes_;
  loop::Builder& builder_;
  std::string discard_;
  /// By dtype and bits.
  std::map<std::pair<DType, int64_t>, std::string> fills_;
  /// For each buffer and fill, the aliases made so far, by offset and condition.
  std::map<std::string, std::vector<std::pair<std::vector<Dim>, std::string>>> rows_;
  std::set<std::string> aliases_;
};

}  // namespace

std::optional<PixelTiles> as_pixel_tiles(const Nest& nest, const Machine& machine) {
  if (nest.indices.size() < 2 || !nest.ordered.empty() || machine.lanes() == 1 ||
      !nest.indices.back().extent().is_constant())
    return std::nullopt;
  if (nest.reduction) return unroll_window(nest);
  PixelTiles tiles{nest, std::vector<int64_t>(nest.indices.size() - 1, 1)};
  int64_t pixels = 1;
  for (size_t i = 0; i < tiles.sides.size(); ++i) {
    tiles.sides[i] = period_of(nest.value, nest.indices[i]);
    pixels *= tiles.sides[i];
  }
  return pixels > 1 && pixels <= kMostPixels ? std::optional(tiles) : std::nullopt;
}

std::optional<PixelTiles> as_narrow_groups(const Nest& grouped, const Machine& machine) {
  if (grouped.reduction != ScalarOp::Add || grouped.indices.size() < 3 || grouped.reduced.empty() ||
      !is_weighted(grouped))
    return std::nullopt;
  const Symbol& group = grouped.indices.rbegin()[1];
  const Symbol& result = grouped.indices.back();
  const Symbol& input = grouped.reduced.back();
  const int64_t size = result.extent().constant().value_or(0);
  if (!group.extent().is_constant() || depends_on(grouped.term->operands[0], result) ||
      !is_narrow_group(machine, grouped.term->dtype, input.extent().constant().value_or(0), size))
    return std::nullopt;

  // Each lane loads the input of its own channel, and then takes that of each channel of its group in turn.
  const Symbol channel = Symbol::index("channel", group.extent() * size);
  const DimMap<Dim> split = {{group, floor_div(channel, size)}, {result, mod(channel, size)}};
  Nest nest = substitute(grouped, split);
  nest.indices.pop_back();
  nest.indices.back() = channel;
  const Expr row = substitute(nest.term->operands[0], {{input, mod(channel, size)}});
  const Expr weight = nest.term->operands[1];
  if (!as_row(row, channel) || !as_row(weight, channel) || stride_along(nest.offset, channel) != Dim(1))
    return std::nullopt;
  // Neighbouring pixels share the shuffles of one line.
  std::vector<Symbol> order = nest.reduced;
  if (order.size() > 1) std::swap(order.back(), order.rbegin()[1]);
  return unroll(nest, order, [&](const DimMap<Dim>& point) {
    const int64_t member = point.at(input).constant_term();
    // Shuffles within 16 bytes are the cheap ones, so the dear one is shared by four members.
    Expr inputs = substitute(row, point);
    if (size > 4) inputs = spread(inputs, size, member / 4, 4, machine.lanes());
    return spread(inputs, std::min<int64_t>(size, 4), member % 4, 1, machine.lanes()) *
           substitute(weight, point);
  });
}

void emit_pixel_tiles(const PixelTiles& tiles, const Machine& machine, loop::Builder& builder) {
  TileEmitter(tiles, machine, builder).emit();
}

}  // namespace supple::schedule
