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

/// For each buffer, the last step at which its memory may be read. What a loop takes lasts through its body,
/// and what it starts from as long as its results, which are that very memory if it takes no step.
std::vector<int> last_uses(const Program& program);
/// The last step that needs the results of the branch or loop at `position`.
int last_use_of_results(const Program& program, int position, const std::vector<int>& last_use);

/// Places the temporaries by their live ranges, for all sizes at once.
MemoryPlan plan_memory(const Program& program);

}  // namespace supple
