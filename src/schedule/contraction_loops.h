#pragma once

#include "schedule/contraction.h"

// The template for contractions.
namespace supple::schedule {

/// How the tiles get at the right operand.
enum class RightAccess : std::uint8_t {
  Packed,   ///< Straight from its panels, which are prefetched.
  Decoded,  ///< From a copy that each task makes of each block of its panel, for a packed formula that is
            ///< dear.
  Cached,   ///< Straight from panels that the task has just made.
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
