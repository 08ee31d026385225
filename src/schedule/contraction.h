#pragma once

#include "schedule/nest.h"

// Recognises reductions that reuse both operands: matrix products and convolutions, and also distances or
// shortest paths.
namespace supple::schedule {

/// A nest seen as `result[batch, row, column] = reduction over taps and depth of term(left, right)`.
struct Contraction {
  Nest nest;
  Expr left;
  Expr right;
  /// The parallel indices other than `column` that `right` depends on.
  std::vector<Symbol> batch;
  /// The parallel indices that only `left` depends on. Their points, flattened, are the rows.
  std::vector<Symbol> rows;
  Symbol column;
  /// The reduced indices but the last: a convolution's window.
  std::vector<Symbol> taps;
  Symbol depth;
  RegisterTile tile;
  /// The steps of the depth that share each element of the main load.
  int64_t period = 1;
  /// Whether a step of the reduction moves `right` along the columns.
  bool slides = false;

  /// The nest's term, with other operands.
  Expr term(const Expr& other_left, const Expr& other_right) const;
  Dim row_count() const { return product(extents_of(rows)); }
  /// Whether `right` is a plain load, contiguous along `index`.
  bool right_is_contiguous_along(const Symbol& index) const;
  /// Whether `right` is a weight, or a formula over the parts of one, packed into panels of the tile's width.
  bool right_is_packed(const loop::Function& function) const;
  /// The load of `right` that reads the most memory.
  Expr main_load(const loop::Function& function) const;
};

/// Gives symbols to the subscripts `at` of a box, or if it `advances`, to those of the next point. If it
/// `wraps_around`, the first follows the last. An odometer is far cheaper than dividing for each row of a
/// tile.
void step_odometer(std::vector<Dim>& at, const Shape& extents, bool advances, bool wraps_around,
                   loop::Builder& builder);

std::optional<Contraction> as_contraction(const Nest& original, const Machine& machine);

}  // namespace supple::schedule
