#pragma once

#include "runtime/devices/device.h"

namespace supple::devices {

std::vector<DeviceInfo> list_cuda_devices();
std::unique_ptr<Program> load_cuda_program(const DeviceCode& code, const DeviceInfo& device);

}  // namespace supple::devices
