#include "runtime/devices/cuda_api.h"

#include <map>
#include <mutex>

#include "base/error.h"
#include "base/text.h"
#include "runtime/devices/device.h"

namespace supple::devices::cuda {
namespace {

const char* advice_for(Status status) {
  switch (status) {
    case kOutOfMemory: return "use smaller inputs, or free other memory on the GPU";
    case kNoDevice: return "check CUDA_VISIBLE_DEVICES and nvidia-smi, or use device=\"cpu\"";
    case kInvalidImage:
    case kNoBinaryForGpu:
    case kUnsupportedPtx:
      return "update the NVIDIA driver, or compile the model with an NVRTC that is no later than it";
    default: return "check the GPU with nvidia-smi, or use device=\"cpu\"";
  }
}

[[noreturn]] void raise(const Driver& functions, Status status, const char* function) {
  const char* text = nullptr;
  if (functions.error_text.call(status, &text) != 0) text = "unknown error";
  throw DeviceError(
      fmt::format("{} failed with CUDA error {} ({}): {}", function, status, text, advice_for(status)));
}

}  // namespace

const Driver& driver() {
  // It is never destroyed, since memory may be freed while the process exits.
  static const Driver& functions = *[] {
    const std::optional<SharedLibrary> library = SharedLibrary::open({"libcuda.so.1"});
    if (!library)
      throw DeviceError(
          "there is no CUDA device: install the NVIDIA driver (libcuda.so.1), or use device=\"cpu\"");
    const Driver found{*library};
    if (const Status status = found.init.call(0); status != 0) raise(found, status, found.init.name);
    return new Driver(found);
  }();
  return functions;
}

void check(Status status, const char* function) {
  if (status != 0) raise(driver(), status, function);
}

Context* context_of(int device) {
  static std::mutex mutex;
  static std::map<int, Context*> contexts;
  const std::scoped_lock lock(mutex);
  Context*& context = contexts[device];
  if (context != nullptr) return context;
  int handle = 0;
  call(driver().device, &handle, device);
  call(driver().retain_context, &context, handle);
  return context;
}

Current::~Current() {
  Context* popped = nullptr;
  driver().pop_context.call(&popped);
}

void release_in(Context* context, void (*release)(void*), void* handle) noexcept {
  if (is_after_fork() || driver().push_context.call(context) != 0) return;
  release(handle);
  driver().pop_context.call(&context);
}

OwnedEvent make_event(Context* context, unsigned flags) {
  Event* event = nullptr;
  call(driver().create_event, &event, flags);
  return {event, {context}};
}

}  // namespace supple::devices::cuda
