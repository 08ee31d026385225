#pragma once

#include "schedule/arranged_loops.h"

// Promotion: a copy, in a small dense buffer, of the part of a tensor that some loops touch.
namespace supple::schedule {

struct Promotion {
  Storages storages;
  /// The statements, followed by those that copy back what they have written.
  std::vector<Arranged> statements;
};

/// Declares a buffer for the box of each of `tensors` that the statements touch, and appends the loops that
/// fill it. Their subscripts must be affine.
Promotion promote(std::span<const Arranged> statements, const std::vector<std::string>& tensors,
                  const Storages& storages, const Machine& machine, loop::Builder& builder);

}  // namespace supple::schedule
