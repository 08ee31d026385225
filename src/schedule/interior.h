#pragma once

#include "schedule/nest.h"

// Loop splitting for subscripts that are clamped or wrap around, and so are plain sums away from the edges.
namespace supple::schedule {

struct Interior {
  /// The values of the last index from `start` up to `end`, which lie in order within its range.
  Dim start;
  Dim end;
  /// The nest as it is there.
  Nest nest;
};

/// Nothing unless that makes an access contiguous.
std::optional<Interior> find_interior(const Nest& nest);

}  // namespace supple::schedule
