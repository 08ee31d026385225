#pragma once

#include "graph/program.h"

namespace supple {

/// A stretch of an arena, shared by temporaries that are never live together.
struct Slot {
  /// Enough for the largest of them, and a multiple of the alignment.
  Dim bytes;
  std::vector<int> buffers;
};

/// One allocation. A program has a single arena, but a new one starts after each size that it reads back, and
/// at each end of a body.
struct Arena {
  /// The step before which it is allocated.
  int first_step = 0;
  /// Laid end to end.
  std::vector<Slot> slots;
};

using MemoryPlan = std::vector<Arena>;

/// Places the temporaries by their live ranges, for all sizes at once.
MemoryPlan plan_memory(const Program& program);

}  // namespace supple
