#pragma once

#include <cstdint>
#include <memory>

#include "base/shared_library.h"

// The part of CUDA's driver API that Supple uses. It is declared here so that a build needs no CUDA; a test
// compares it with cuda.h.
namespace supple::devices::cuda {

using Status = int;
using Pointer = unsigned long long;  // NOLINT(google-runtime-int)
struct Context;
struct Module;
struct Function;
struct Stream;
struct Event;
struct Graph;
struct GraphExec;

constexpr Status kOutOfMemory = 2;
constexpr Status kNoDevice = 100;
constexpr Status kInvalidImage = 200;
constexpr Status kNoBinaryForGpu = 209;
constexpr Status kUnsupportedPtx = 222;
constexpr Status kCaptureInvalidated = 901;
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;
constexpr unsigned kStreamNonBlocking = 1;
constexpr unsigned kEventWithoutTime = 2;
constexpr int kCaptureThreadLocal = 1;

struct Driver {
  SharedLibrary library;
  Imported<Status(Status, const char**)> error_text{library, "cuGetErrorString"};
  Imported<Status(unsigned)> init{library, "cuInit"};
  Imported<Status(int*)> device_count{library, "cuDeviceGetCount"};
  Imported<Status(int*, int)> device{library, "cuDeviceGet"};
  Imported<Status(char*, int, int)> device_name{library, "cuDeviceGetName"};
  Imported<Status(size_t*, int)> device_memory{library, "cuDeviceTotalMem_v2"};
  Imported<Status(int*, int, int)> device_attribute{library, "cuDeviceGetAttribute"};
  Imported<Status(Context**, int)> retain_context{library, "cuDevicePrimaryCtxRetain"};
  Imported<Status(Context*)> push_context{library, "cuCtxPushCurrent_v2"};
  Imported<Status(Context**)> pop_context{library, "cuCtxPopCurrent_v2"};
  Imported<Status(Pointer*, size_t)> allocate{library, "cuMemAlloc_v2"};
  Imported<Status(Pointer)> free{library, "cuMemFree_v2"};
  Imported<Status(Pointer, const void*, size_t, Stream*)> upload{library, "cuMemcpyHtoDAsync_v2"};
  Imported<Status(void*, Pointer, size_t, Stream*)> download{library, "cuMemcpyDtoHAsync_v2"};
  Imported<Status(Pointer, Pointer, size_t, Stream*)> copy{library, "cuMemcpyDtoDAsync_v2"};
  Imported<Status(Module**, const void*)> load_module{library, "cuModuleLoadData"};
  Imported<Status(Module*)> unload_module{library, "cuModuleUnload"};
  Imported<Status(Function**, Module*, const char*)> find_function{library, "cuModuleGetFunction"};
  Imported<Status(Function*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream*,
                  void**, void**)>
      launch{library, "cuLaunchKernel"};
  Imported<Status(Stream**, unsigned)> create_stream{library, "cuStreamCreate"};
  Imported<Status(Stream*)> destroy_stream{library, "cuStreamDestroy_v2"};
  Imported<Status(Stream*)> wait_for_stream{library, "cuStreamSynchronize"};
  Imported<Status(Stream*, Event*, unsigned)> follow_event{library, "cuStreamWaitEvent"};
  Imported<Status(Stream*, int*)> is_capturing{library, "cuStreamIsCapturing"};
  Imported<Status(Stream*, int)> begin_capture{library, "cuStreamBeginCapture_v2"};
  Imported<Status(Stream*, Graph**)> end_capture{library, "cuStreamEndCapture"};
  Imported<Status(Event**, unsigned)> create_event{library, "cuEventCreate"};
  Imported<Status(Event*)> destroy_event{library, "cuEventDestroy_v2"};
  Imported<Status(Event*, Stream*)> record_event{library, "cuEventRecord"};
  Imported<Status(Event*)> wait_for_event{library, "cuEventSynchronize"};
  Imported<Status(float*, Event*, Event*)> elapsed{library, "cuEventElapsedTime"};
  Imported<Status(GraphExec**, Graph*, unsigned long long)> instantiate{
      library, "cuGraphInstantiateWithFlags"};  // NOLINT(google-runtime-int)
  Imported<Status(GraphExec*, Stream*)> launch_graph{library, "cuGraphLaunch"};
  Imported<Status(Graph*)> destroy_graph{library, "cuGraphDestroy"};
  Imported<Status(GraphExec*)> destroy_exec{library, "cuGraphExecDestroy"};
};

/// Throws DeviceError if it is not installed, or finds no GPU.
const Driver& driver();

/// Throws DeviceError unless `status` means success.
void check(Status status, const char* function);

void call(const auto& function, auto... arguments) { check(function.call(arguments...), function.name); }

/// A device's primary context, which PyTorch uses too. It is never released.
Context* context_of(int device);

/// Makes a context current for a scope.
class Current {
 public:
  explicit Current(Context* context) { call(driver().push_context, context); }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current();
};

/// Calls `release` in a context, unless the driver is gone, as it may be when the process exits.
void release_in(Context* context, void (*release)(void*), void* handle) noexcept;

template <typename T, auto Release>
struct Releaser {
  Context* context = nullptr;
  void operator()(T* handle) const {
    release_in(context, [](void* own) { (driver().*Release).call(static_cast<T*>(own)); }, handle);
  }
};
template <typename T, auto Release>
using Owned = std::unique_ptr<T, Releaser<T, Release>>;

using OwnedEvent = Owned<Event, &Driver::destroy_event>;
OwnedEvent make_event(Context* context, unsigned flags);

}  // namespace supple::devices::cuda
