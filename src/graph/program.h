#pragma once

#include "base/tensor.h"
#include "kernel/kernel.h"
#include "shape/facts.h"

namespace supple {

/// A tensor that exists in memory while a program runs.
struct ProgramBuffer {
  enum class Kind : std::uint8_t { Input, Constant, Output, Temporary };

  Kind kind;
  /// The user's name for an input or output; else a made-up one, such as "t12".
  std::string name;
  /// An input's type is as declared. All others are in their simplest form.
  TensorType type;
  /// A constant's elements.
  Tensor value = {};
};

/// One fusion group, as a kernel and the buffers that it is given.
struct ProgramStep {
  Kernel kernel;
  /// A buffer for each of the kernel's inputs, and one for each of its outputs.
  std::vector<int> inputs;
  std::vector<int> outputs;
  /// The nodes of the user's model that went into it.
  std::vector<std::string> sources;
  /// A symbol that takes its value from the step's only output.
  std::optional<Symbol> defines = {};
};

struct ProgramOutput {
  std::string name;
  /// An Output buffer, or the Input buffer that this output takes over.
  int buffer;
};

/// A graph after fusion: kernels in the order in which they run.
struct Program {
  /// The inputs come first, in the order of the signature.
  std::vector<ProgramBuffer> buffers;
  std::vector<ProgramStep> steps;
  std::vector<ProgramOutput> outputs;
  std::vector<Requirement> requirements;
};

}  // namespace supple
