#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/device_name.h"

// What can be wrong with a machine's set-up.
namespace supple::tools {

struct Finding {
  /// "cuda", "opencl" or "cache".
  std::string subject;
  std::string problem;
  std::string remedy;
};

/// What the environment, the drivers' files and the permissions show. It starts no driver.
std::vector<Finding> inspect_setup();

/// Runs `work` in a child process, since a broken driver may crash or hang, and gives its text. Throws
/// DeviceError with the cause if it does, or if `work` throws.
std::string in_child(const std::function<std::string()>& work);

/// Compiles a small model for a device, and runs it there. Throws if that fails, or if a result is wrong.
void try_device(DeviceName device);

}  // namespace supple::tools
