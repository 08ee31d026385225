#pragma once

#include "training/step.h"

// docs/training.md describes the format.
namespace supple::training {

/// All that decides the rest of a training but the data.
struct Checkpoint {
  /// For each slot, dense values of its weight's shape, in its stored type.
  std::vector<Tensor> values;
  Optimizer optimizer;
  int64_t steps = 0;
  int64_t seed = 0;
  /// The caller's own, in UTF-8.
  std::string notes = {};
};

/// Throws InputError if the file cannot be written.
void write_checkpoint(const std::filesystem::path& path, std::span<const Slot> slots,
                      const Checkpoint& checkpoint);

/// Throws ModelError if it is damaged, UnsupportedError if its format is newer, and InputError if it is for
/// other slots or another kind of optimiser.
Checkpoint read_checkpoint(const std::filesystem::path& path, std::span<const Slot> slots,
                           Optimizer::Kind kind);

}  // namespace supple::training
