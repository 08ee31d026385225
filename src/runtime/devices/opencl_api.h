#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>

#include "base/shared_library.h"

namespace supple::devices {

/// The OpenCL loader.
struct OpenCl {
  SharedLibrary library;
// NOLINTBEGIN(bugprone-macro-parentheses)
#define SUPPLE_IMPORT(member, name) \
  Imported<decltype(name)> member { library, #name }
  // NOLINTEND(bugprone-macro-parentheses)
  SUPPLE_IMPORT(platforms, clGetPlatformIDs);
  SUPPLE_IMPORT(devices, clGetDeviceIDs);
  SUPPLE_IMPORT(device_info, clGetDeviceInfo);
  SUPPLE_IMPORT(create_context, clCreateContext);
  SUPPLE_IMPORT(create_queue, clCreateCommandQueue);
  SUPPLE_IMPORT(release_queue, clReleaseCommandQueue);
  SUPPLE_IMPORT(create_buffer, clCreateBuffer);
  SUPPLE_IMPORT(release_buffer, clReleaseMemObject);
  SUPPLE_IMPORT(create_program, clCreateProgramWithSource);
  SUPPLE_IMPORT(build_program, clBuildProgram);
  SUPPLE_IMPORT(build_info, clGetProgramBuildInfo);
  SUPPLE_IMPORT(release_program, clReleaseProgram);
  SUPPLE_IMPORT(create_kernel, clCreateKernel);
  SUPPLE_IMPORT(set_argument, clSetKernelArg);
  SUPPLE_IMPORT(release_kernel, clReleaseKernel);
  SUPPLE_IMPORT(launch, clEnqueueNDRangeKernel);
  SUPPLE_IMPORT(write, clEnqueueWriteBuffer);
  SUPPLE_IMPORT(read, clEnqueueReadBuffer);
  SUPPLE_IMPORT(copy, clEnqueueCopyBuffer);
  SUPPLE_IMPORT(finish, clFinish);
#undef SUPPLE_IMPORT
};

/// Throws DeviceError if it is not installed.
const OpenCl& opencl();

/// Throws DeviceError unless `status` means success.
void check_opencl(cl_int status, const char* function);

void call_opencl(const auto& function, auto... arguments) {
  check_opencl(function.call(arguments...), function.name);
}

/// For the functions that give their status through their last parameter.
auto create_opencl(const auto& function, auto... arguments) {
  cl_int status = CL_SUCCESS;
  const auto handle = function.call(arguments..., &status);
  check_opencl(status, function.name);
  return handle;
}

struct OpenClDevice {
  cl_platform_id platform;
  cl_device_id id;

  template <typename T>
  T property(cl_device_info name) const {
    T value{};
    call_opencl(opencl().device_info, id, name, sizeof value, &value, nullptr);
    return value;
  }
  std::string text(cl_device_info name) const;
};

/// GPUs first. Throws DeviceError if there are none of any type.
const std::vector<OpenClDevice>& opencl_devices();

/// The context that all the models on a device share.
cl_context opencl_context(int device);

}  // namespace supple::devices
