#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/state_layout.h"
#include "base/tensor.h"

namespace supple {

/// An axis in a signature: a fixed size, or the text of a symbolic one.
using SizeSpec = std::variant<int64_t, std::string>;

struct TensorSpec {
  std::string name;
  DType dtype = DType::F32;
  std::vector<SizeSpec> shape;
  /// For an output: the position of the input whose buffer it overwrites and takes over.
  std::optional<int> takes_over = {};
};

/// One launch site of the host program.
struct StepInfo {
  std::string kernel;
  std::vector<std::string> sources;
};

/// A compiled model: all that the runtime needs, and nothing of the compiler.
struct Artifact {
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  StateLayout state;
  /// Dense and aligned.
  std::vector<Tensor> constants;
  /// The texts of each failure. Its sizes go between them.
  std::vector<std::vector<std::string>> messages;
  std::vector<StepInfo> steps;

  /// A linked ELF image with the host program and the kernels.
  std::vector<std::byte> image;
  int kernel_count = 0;
  /// What the code needs of a CPU: "x86-64" or "aarch64", and features such as "avx2".
  std::string architecture;
  std::vector<std::string> features;
};

}  // namespace supple
