#pragma once

#include "kernel/text.h"

// From the statements that a user may write to those that a schedule takes. They run after `check`, in this
// order. Nests that a `schedule` block names keep their loops.
namespace supple::language {

/// Turns a statement whose points may write one element into loops that update it in order.
void order_collisions(Definition& definition);

/// Within loops, computes a temporary where the next statement, and no other, reads it.
void inline_temporaries(Definition& definition);

/// Turns a loop that carries no dependence into an index of its statements, and one that only accumulates
/// into a reduction. So a contraction is one statement, however it was spelled.
void raise_loops(Definition& definition);

/// Gives a tensor that each step of a loop computes from its own neighbours a twin, and makes the steps go
/// back and forth between the two. That spares the copy of `separate_reads`.
void alternate_buffers(Definition& definition);

/// Sends through a temporary the results of a statement that would overwrite what it has yet to read.
void separate_reads(Definition& definition);

}  // namespace supple::language
