#pragma once

#include "kernel/kernel.h"

// Polyhedral scheduling.
namespace supple::poly {

/// A direction along which statements can be cut into tiles: no dependence points backwards along it.
struct Axis {
  /// Where each statement's point lies along it: a sum of multiples of its `ordered` and `indices`, and a
  /// shift. That covers interchange, reversal, skewing and fusion.
  std::vector<Dim> positions;
  /// Whether no dependence crosses it at all.
  bool is_parallel;
};

/// The outermost level of a schedule with the most parallelism and the shortest dependences.
struct Ordering {
  /// The positions of the statements, in groups that can run one after another.
  std::vector<std::vector<size_t>> parts;
  /// If there is only one group, its axes. They can be tiled together, in any order.
  std::vector<Axis> axes;
};

/// Nothing past isl's quota. Symbols other than the statements' own indices count as sizes.
std::optional<Ordering> find_ordering(Statements statements);

}  // namespace supple::poly
