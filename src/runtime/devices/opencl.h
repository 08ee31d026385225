#pragma once

#include "runtime/devices/device.h"

namespace supple::devices {

/// Those of all platforms, GPUs first.
std::vector<DeviceInfo> list_opencl_devices();
std::unique_ptr<Program> load_opencl_program(const DeviceCode& code, const DeviceInfo& device);

}  // namespace supple::devices
