#pragma once

#include <string>
#include <vector>

#include "base/device_name.h"

namespace supple {

/// What to compile for, so that a model runs on a device of this machine. Throws DeviceError if it is
/// missing.
std::vector<std::string> targets_for(DeviceName device);

/// "cuda" becomes the target of the first CUDA device. Any other stays as it is.
std::string resolve_target(const std::string& target);

}  // namespace supple
