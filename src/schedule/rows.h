#pragma once

#include "schedule/nest.h"

// Stitching: kernels of several nests, which a task runs one after another on data that stays in its cache.
namespace supple::schedule {

/// Makes a task of each strip of rows, and appends the loops of one.
void emit_row_tasks(const NestedKernel& kernel, const Machine& machine, loop::Builder& builder);

/// Whether each product's right operand is the same for all rows of a block, so that blocks are worth having.
bool shares_right_operands(const NestedKernel& kernel);

/// Makes tasks of runs of blocks, and appends the loops of one. Products take a whole block in
/// register tiles; the nests between them take it strip by strip. This is how attention runs without ever
/// storing all its scores.
void emit_block_tasks(const NestedKernel& kernel, const Dim& threads, const Machine& machine,
                      loop::Builder& builder);

}  // namespace supple::schedule
