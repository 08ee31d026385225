#pragma once

#include "schedule/nest.h"

// Nests that read along one index and write along another: squares are transposed in registers on the way.
namespace supple::schedule {

/// If the nest is such, the same nest with the index along which it reads moved to just before the last.
std::optional<Nest> as_transposition(const Nest& nest, const Machine& machine);

/// Appends the loops of a nest from `as_transposition` that has only those two indices left.
void emit_transposition(const Nest& nest, const Machine& machine, loop::Builder& builder);

}  // namespace supple::schedule
