#pragma once

#include "loop/loop.h"
#include "machine/machine.h"

// Loop IR to OpenCL C 1.2 or CUDA C++, as text. Nothing here calls either.
namespace supple::gpu {

/// A kernel with the parameters that `DeviceKernel` describes.
struct KernelSource {
  std::string text;
  /// Its sizes: all the arithmetic that is the same for every thread of a launch, left to the host.
  std::vector<Dim> formulas;
  bool can_fail = false;
  bool has_doubles = false;
};

/// `function` has been lowered, and has its threads.
///
/// A failed check does not stop the launches after it, so an access whose offset is data never leaves its
/// buffer, whatever that data is.
KernelSource print_kernel(const loop::Function& function, const std::string& name, const Gpu& gpu);

/// The definitions that kernels need before them.
std::string_view prelude(Gpu::Dialect dialect);

}  // namespace supple::gpu
