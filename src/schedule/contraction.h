#pragma once

#include "schedule/nest.h"

// The template for sums of products: matrix multiplication and convolution.
namespace supple::schedule {

/// A nest seen as `result[batch, row, column] = sum over taps and depth of left * right`.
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

  Dim row_count() const { return product(extents_of(rows)); }
  /// Whether `right` is a plain load, contiguous along `index`.
  bool right_is_contiguous_along(const Symbol& index) const;
  /// Whether `right` is a weight that was packed into panels of the tile's width.
  bool right_is_packed(const loop::Function& function) const;
};

std::optional<Contraction> as_contraction(const Nest& original, const Machine& machine);

/// How the tiles get at the right operand.
enum class RightAccess : std::uint8_t {
  Packed,   ///< Straight from its panels, which are prefetched.
  Cached,   ///< The same, for panels that the task has just made.
  InPlace,  ///< From its own rows, masked at their end. For too few rows to repay a copy.
  Staged,   ///< From a copy that each task makes of its panel, whatever the operand's formula.
};

/// Appends loops that copy the right operand of a contraction with no batch and no taps to a private buffer,
/// in panels. Returns the operand as a load from there.
Expr pack_right(const Contraction& contraction, const Machine& machine, loop::Builder& builder);

/// Splits the contraction into tasks, and appends the loops of one. `threads` is the number that will share
/// them.
void emit_contraction(const Contraction& contraction, RightAccess access, const Dim& threads,
                      const Machine& machine, loop::Builder& builder);

/// Appends loops over all of a contraction that has no batch, and no more rows than `most_rows`.
void emit_contraction_block(const Contraction& contraction, RightAccess access, const Dim& most_rows,
                            const Machine& machine, loop::Builder& builder);

}  // namespace supple::schedule
