#pragma once

#include "abi/artifact.h"
#include "host/memory_plan.h"
#include "loop/plan.h"

namespace supple {

/// The code of a program's kernels. Steps with identical kernels share theirs.
struct KernelTable {
  /// A kernel's number in a launch is its place here.
  std::vector<loop::Version> versions;
  struct Entry {
    /// The place of the step's first version. The others follow.
    int first_version = -1;
    /// As in `loop::Plan`.
    std::shared_ptr<const loop::Block> launches = {};
    std::vector<std::string> notes = {};
    std::vector<loop::Buffer> temporaries = {};
  };
  /// One for each step.
  std::vector<Entry> steps;
  /// The symbol by which kernels know how many threads share their tasks.
  Symbol threads = Symbol::bounded("threads", Dim(1), {});
};

/// A tensor as a signature states it.
TensorSpec spec_of(const std::string& name, const TensorType& type);

/// Writes the function that runs a program: it reads the sizes of the inputs, checks them, lays out memory,
/// and launches the right version of each kernel. It only passes addresses along, so it serves any device.
/// Fills in all of `artifact` but its code.
loop::Block build_host_program(const Program& program, const MemoryPlan& plan, const KernelTable& kernels,
                               Artifact& artifact);

}  // namespace supple
