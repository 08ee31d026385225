#include "runtime/devices/device.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/text.h"
#include "runtime/devices/cuda.h"
#include "runtime/devices/opencl.h"

namespace supple::devices {
namespace {

using Kind = DeviceName::Kind;

std::atomic<bool> was_forked = false;

std::vector<DeviceInfo> devices_if_any(Kind kind) {
  try {
    return list_devices(kind);
  } catch (const DeviceError&) {
    return {};
  }
}

}  // namespace

bool is_after_fork() { return was_forked; }

void refuse_after_fork() {
  if (!was_forked) return;
  throw DeviceError(
      "a process that was forked after its parent used a GPU cannot use one: start workers with \"spawn\"");
}

std::vector<DeviceInfo> list_devices(Kind kind) {
  refuse_after_fork();
  std::vector<DeviceInfo> all = kind == Kind::Cuda ? list_cuda_devices() : list_opencl_devices();
  [[maybe_unused]] static const int kWatching = pthread_atfork(nullptr, nullptr, [] { was_forked = true; });
  return all;
}

DeviceInfo find_device(DeviceName name) {
  const std::vector<DeviceInfo> all = list_devices(name.kind);
  if (name.index < std::ssize(all)) return all[name.index];
  throw DeviceError(fmt::format(
      "there is no device {}: choose one of {}", name.str(),
      join(all, [](const DeviceInfo& each) { return fmt::format("{} ({})", each.name.str(), each.model); })));
}

std::vector<DeviceInfo> automatic_devices() {
  std::vector<DeviceInfo> chosen = devices_if_any(Kind::Cuda);
  chosen.resize(std::min<size_t>(chosen.size(), 1));
  const std::vector<DeviceInfo> others = devices_if_any(Kind::OpenCl);
  const auto other = std::ranges::find_if(others, [&](const DeviceInfo& device) {
    return !device.is_cpu && (chosen.empty() || !device.is_nvidia);
  });
  if (other != others.end()) chosen.push_back(*other);
  return chosen;
}

std::unique_ptr<Program> load_program(const DeviceCode& code, DeviceName device) {
  const DeviceInfo info = find_device(device);
  return device.kind == Kind::Cuda ? load_cuda_program(code, info) : load_opencl_program(code, info);
}

void out_of_memory(const DeviceInfo& device, size_t bytes) {
  throw DeviceError(
      fmt::format("{} ({}, {} MiB) has no room for {} MiB more: use smaller inputs or precision=\"float16\", "
                  "free other memory on it, or use device=\"cpu\"",
                  device.name.str(), device.model, device.memory_bytes >> 20, (bytes >> 20) + 1));
}

}  // namespace supple::devices
