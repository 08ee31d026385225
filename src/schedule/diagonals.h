#pragma once

#include "schedule/arranged_loops.h"

// Vectors for two loops that both carry dependences, as a dynamic programme's do. Each lane takes a row, one
// step behind the row above, so a vector lies along a diagonal. Neighbours come from registers. What lies
// along rows in memory passes through small buffers, into and out of which it is transposed.
namespace supple::schedule {

/// Whether the statements suit. They must have two loops, which can change places, and no limits.
bool suits_diagonals(std::span<const Arranged> statements, const Storages& storages, const Machine& machine);

/// The inner loop must have this many steps.
int64_t fewest_diagonal_steps(const Machine& machine);

/// Appends the loops for as many rows, from `top`, as a vector has lanes.
void emit_diagonals(std::span<const Arranged> statements, const Dim& top, const Storages& storages,
                    const Machine& machine, loop::Builder& builder);

}  // namespace supple::schedule
