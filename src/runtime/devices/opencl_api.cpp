#include "runtime/devices/opencl_api.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/text.h"

namespace supple::devices {
namespace {

std::vector<OpenClDevice> find_devices() {
  cl_uint count = 0;
  // A loader with no drivers reports an error of its own.
  if (opencl().platforms.call(0, nullptr, &count) != CL_SUCCESS) count = 0;
  std::vector<cl_platform_id> platforms(count);
  if (count > 0) call_opencl(opencl().platforms, count, platforms.data(), nullptr);
  std::vector<OpenClDevice> found;
  for (cl_platform_id platform : platforms) {
    // One driver that is broken, or has no device, must not hide the others.
    if (opencl().devices.call(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS || count == 0)
      continue;
    std::vector<cl_device_id> ids(count);
    call_opencl(opencl().devices, platform, CL_DEVICE_TYPE_ALL, count, ids.data(), nullptr);
    for (cl_device_id id : ids) found.push_back({platform, id});
  }
  if (found.empty())
    throw DeviceError(
        "there is no OpenCL device: install your GPU's OpenCL driver, or pocl-opencl-icd to use the CPU as "
        "one");
  std::ranges::stable_partition(found, [](const OpenClDevice& device) {
    return (device.property<cl_device_type>(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
  });
  return found;
}

const char* advice_for(cl_int status) {
  switch (status) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_RESOURCES:
    case CL_OUT_OF_HOST_MEMORY:
      return "the device is out of memory or registers: use smaller inputs, or device=\"cpu\"";
    case CL_INVALID_WORK_GROUP_SIZE:
    case CL_INVALID_WORK_ITEM_SIZE: return "the device cannot run 256 threads in a group: use device=\"cpu\"";
    default: return "check the driver with clinfo, or use device=\"cpu\"";
  }
}

}  // namespace

const OpenCl& opencl() {
  static const OpenCl kFunctions = [] {
    // Simulators and profilers stand in for the loader.
    std::optional<SharedLibrary> library = SharedLibrary::already_loaded("clGetPlatformIDs");
    if (!library) library = SharedLibrary::open({"libOpenCL.so.1", "libOpenCL.so"});
    if (!library)
      throw DeviceError("OpenCL is not installed: install ocl-icd-libopencl1 and your GPU's OpenCL driver");
    return OpenCl{*library};
  }();
  return kFunctions;
}

void check_opencl(cl_int status, const char* function) {
  if (status != CL_SUCCESS)
    throw DeviceError(
        fmt::format("{} failed with OpenCL error {}: {}", function, status, advice_for(status)));
}

std::string OpenClDevice::text(cl_device_info name) const {
  size_t size = 0;
  call_opencl(opencl().device_info, id, name, 0, nullptr, &size);
  std::vector<char> value(size + 1);
  call_opencl(opencl().device_info, id, name, size, value.data(), nullptr);
  return value.data();
}

const std::vector<OpenClDevice>& opencl_devices() {
  static const std::vector<OpenClDevice> kDevices = find_devices();
  return kDevices;
}

cl_context opencl_context(int device) {
  static std::mutex mutex;
  static std::map<int, cl_context> contexts;
  const std::scoped_lock lock(mutex);
  cl_context& context = contexts[device];
  const OpenClDevice& own = opencl_devices().at(device);
  const std::array<cl_context_properties, 3> properties = {
      CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(own.platform), 0};
  if (context == nullptr)
    context = create_opencl(opencl().create_context, properties.data(), 1, &own.id, nullptr, nullptr);
  return context;
}

}  // namespace supple::devices
