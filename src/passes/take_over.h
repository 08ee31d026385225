#pragma once

#include "graph/primitive.h"
#include "graph/program.h"

namespace supple::passes {

/// A step that copies one buffer to another.
ProgramStep copy_step(const TensorType& type, int from, int to);

/// Makes an output live in the buffer of an input. It is computed there if no later read needs what it
/// overwrites; otherwise it is computed aside, and copied at the end.
void take_over(Program& program, ProgramOutput& output, int input);

}  // namespace supple::passes
