#pragma once

#include "schedule/arranged_loops.h"

// Innermost loops in which each step needs the one before, so that there are no vectors. What a step writes
// reaches the next in a register, and several rows run together so that their latencies overlap.
namespace supple::schedule {

/// Moves inside the indices around it a loop that walks along memory while they stride across it. Then marks
/// the loops that can be jammed into an innermost one.
std::vector<Arranged> arrange_recurrences(Statements nest, const Kernel& kernel);

/// How many steps of a jammed loop run together.
int64_t jammed_rows(std::span<const Arranged> statements);

/// Appends `count` steps, from `start`, of the one loop that the statements have left.
void emit_recurrence(std::span<const Arranged> statements, const Dim& start, const Dim& count,
                     const Storages& storages, loop::Builder& builder);

}  // namespace supple::schedule
