#pragma once

#include "kernel/kernel.h"

// Questions about the order in which statements touch memory. Where isl runs past its quota, or a subscript
// is not affine, the answer is the cautious one.
namespace supple::poly {

/// Whether one point of a run of the statement may read what another writes.
bool may_read_own_writes(const Statement& statement);

/// Whether two steps of the loop at `depth`, which all the statements share, may touch one element, and one
/// of them write it. Tensors among `ignored` do not count.
bool may_carry(Statements statements, size_t depth, const std::set<std::string>& ignored = {});

/// Whether the loops at `depth` and the next, which all the statements share, can change places.
bool can_interchange(Statements statements, size_t depth);

/// One coordinate of the time at which a point runs.
struct Coordinate {
  Dim value;
  /// Whether points that differ first in this coordinate run at once.
  bool is_parallel = false;
};
using Time = std::vector<Coordinate>;

/// Two accesses to one element that a schedule would not keep in order.
struct Violation {
  struct Side {
    size_t statement;
    bool writes;
    /// The values of the sizes, and of this statement's indices. It is empty if no example is certain.
    DimMap<Dim> witness;
    Expr element;
  };
  Side first;
  Side second;
  /// The coordinate at which they go wrong.
  size_t coordinate;
};

/// Checks new times, one for each statement, against the order as written. The points of one run of a
/// statement may take any order. Throws UnsupportedError past the quota.
std::optional<Violation> find_violation(Statements statements, const std::vector<Time>& times);

}  // namespace supple::poly
