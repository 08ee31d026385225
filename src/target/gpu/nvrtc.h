#pragma once

#include <cstddef>
#include <string>
#include <vector>

// NVIDIA's compiler, which needs no GPU. Each function throws DeviceError if it is not installed.
namespace supple::gpu {

struct CudaBinary {
  std::vector<std::byte> machine_code;
  std::string ptx;
  /// The assembler's report of registers and spills.
  std::string report;
};

/// Throws InputError if this version has no such compute capability.
CudaBinary compile_cuda(const std::string& source, int capability);

/// The compute capability to compile for, so that the code runs on a device that has `capability`.
int nearest_capability(int capability);

/// "13.0".
std::string nvrtc_version();

}  // namespace supple::gpu
