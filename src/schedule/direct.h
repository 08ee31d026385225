#pragma once

#include "schedule/nest.h"

// Loop orders that need no analysis: for nests whose only dependences are their reductions and ordered
// indices.
namespace supple::schedule {

/// Appends loops over all of the nest.
void emit_loops(const Nest& nest, const Machine& machine, loop::Builder& builder);

/// Splits the nest into tasks, and appends the loops of one.
void emit_tasks(const Nest& original, const Machine& machine, loop::Builder& builder);

/// Calls `body` with the nest fixed at each value of its first `count` parallel indices.
void for_outer(const Nest& nest, size_t count, loop::Builder& builder,
               const std::function<void(const Nest&)>& body);

/// Calls `body` with the values of `indices` at each of their points.
void for_points(std::span<const Symbol> indices, loop::Builder& builder,
                const std::function<void(const DimMap<Dim>&)>& body);

}  // namespace supple::schedule
