#pragma once

#include "base/tensor.h"
#include "kernel/kernel.h"
#include "shape/facts.h"

namespace supple {

class Primitive;

/// A tensor that exists in memory while a program runs.
struct ProgramBuffer {
  enum class Kind : std::uint8_t {
    Input,
    Constant,
    Output,
    Temporary,
    /// What a branch or a loop hands to its body, takes from it or gives as a result. It says where those
    /// lie.
    Handed,
  };

  Kind kind;
  /// The user's name for an input or output; else a made-up one, such as "t12".
  std::string name;
  /// An input's type is as declared. All others are in their simplest form.
  TensorType type;
  /// A constant's elements.
  Tensor value = {};
};

/// The steps of a branch or of a loop's body. They follow the step that runs them, and any body before.
struct ProgramBody {
  /// One past the position of its last step.
  int end = 0;
  /// The buffers of a loop's carried inputs.
  std::vector<int> carried = {};
  std::vector<int> results = {};
  std::vector<Requirement> requirements = {};
};

/// What the host program does in a step with no kernel.
struct ProgramControl {
  /// A symbol that takes the size of an axis of a result.
  struct Size {
    Symbol symbol;
    int64_t result;
    int64_t axis;
  };

  /// An If, a While, a Draw or an AllReduce.
  std::shared_ptr<const Primitive> primitive;
  std::vector<ProgramBody> bodies = {};
  std::vector<Size> sizes = {};
  /// The position among the results of each of the step's outputs.
  std::vector<int64_t> results = {};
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
  /// Symbols of the kernel that take their values from this step, so that steps that differ in those share
  /// code.
  DimMap<Dim> arguments = {};
  /// With this, the kernel has only a name.
  std::optional<ProgramControl> control = {};
  /// How the statements of the kernel hang together, which decides who schedules them.
  enum class Form : std::uint8_t {
    /// One statement, a reduction and its epilogue, or several that share their rows.
    Group,
    /// Any loops at all. `outputs` ends with a buffer for each of the kernel's temporaries.
    Loops,
    /// Two such groups, of which the second reads the one temporary through a window.
    Window,
  } form = Form::Group;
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

  /// Returns the buffer's number.
  int add(ProgramBuffer buffer) {
    buffers.push_back(std::move(buffer));
    return static_cast<int>(buffers.size()) - 1;
  }
};

}  // namespace supple
