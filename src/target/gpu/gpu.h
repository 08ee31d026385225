#pragma once

#include "abi/device_code.h"
#include "loop/loop.h"
#include "machine/machine.h"

namespace supple::gpu {

struct Code {
  DeviceCode device;
  /// All the kernels, in the machine's dialect.
  std::string source;
  /// For CUDA: what the assembler says of each kernel's registers, and then its PTX.
  std::string assembly;
  /// Each kernel's own part of `source`.
  std::vector<std::string> kernels = {};
};

/// Makes device code of lowered functions. The sizes of each give way to the formulas that the host program
/// must pass to it.
Code generate(std::vector<loop::Version>& versions, const Gpu& gpu, int threads);

}  // namespace supple::gpu
