#include "target/gpu/nvrtc.h"

#include <algorithm>
#include <array>
#include <memory>
#include <span>

#include "base/error.h"
#include "base/shared_library.h"
#include "base/text.h"

namespace supple::gpu {
namespace {

struct Program;

struct Nvrtc {
  SharedLibrary library;
  Imported<const char*(int)> error_text{library, "nvrtcGetErrorString"};
  Imported<int(int*, int*)> version{library, "nvrtcVersion"};
  Imported<int(int*)> count_capabilities{library, "nvrtcGetNumSupportedArchs"};
  Imported<int(int*)> capabilities{library, "nvrtcGetSupportedArchs"};
  Imported<int(Program**, const char*, const char*, int, const char* const*, const char* const*)> create{
      library, "nvrtcCreateProgram"};
  Imported<int(Program**)> destroy{library, "nvrtcDestroyProgram"};
  Imported<int(Program*, int, const char* const*)> compile{library, "nvrtcCompileProgram"};
  Imported<int(Program*, size_t*)> log_size{library, "nvrtcGetProgramLogSize"};
  Imported<int(Program*, char*)> log{library, "nvrtcGetProgramLog"};
  Imported<int(Program*, size_t*)> ptx_size{library, "nvrtcGetPTXSize"};
  Imported<int(Program*, char*)> ptx{library, "nvrtcGetPTX"};
  Imported<int(Program*, size_t*)> binary_size{library, "nvrtcGetCUBINSize"};
  Imported<int(Program*, char*)> binary{library, "nvrtcGetCUBIN"};
};

const Nvrtc& nvrtc() {
  static const Nvrtc kFunctions = [] {
    const std::optional<SharedLibrary> library = SharedLibrary::open_cuda("nvrtc");
    if (!library) {
      throw DeviceError(
          "compiling for CUDA needs NVRTC 12 or 13: pip install nvidia-cuda-nvrtc, or set CUDA_HOME to a "
          "CUDA toolkit");
    }
    Nvrtc found{*library};
    // It opens this part of itself by its bare name, which the system's loader may not find.
    int major = 0;
    int minor = 0;
    if (found.version.call(&major, &minor) == 0)
      library->open_beside(fmt::format("libnvrtc-builtins.so.{}.{}", major, minor));
    return found;
  }();
  return kFunctions;
}

void call(const auto& function, auto... arguments) {
  if (const int status = function.call(arguments...); status != 0)
    throw DeviceError(fmt::format("{} failed: {}", function.name, nvrtc().error_text.call(status)));
}

std::string read(Program* program, const auto& size_of, const auto& contents) {
  size_t size = 0;
  call(size_of, program, &size);
  std::string text(size, 0);
  if (size > 0) call(contents, program, text.data());
  return text;
}

std::string without_end(std::string text) {
  while (text.ends_with('\0')) text.pop_back();
  return text;
}

/// Ascending.
std::vector<int> known_capabilities() {
  int count = 0;
  call(nvrtc().count_capabilities, &count);
  std::vector<int> known(count);
  call(nvrtc().capabilities, known.data());
  return known;
}

}  // namespace

CudaBinary compile_cuda(const std::string& source, int capability) {
  constexpr int kCompilationFailed = 6;
  if (const std::vector<int> known = known_capabilities(); std::ranges::count(known, capability) == 0) {
    throw InputError(fmt::format("NVRTC {} cannot compile for sm_{}: choose one of {}", nvrtc_version(),
                                 capability,
                                 join(known, [](int each) { return fmt::format("sm_{}", each); })));
  }
  Program* program = nullptr;
  call(nvrtc().create, &program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  const std::unique_ptr<Program*, int (*)(Program**)> owner(&program, nvrtc().destroy.call);
  const std::string architecture = fmt::format("--gpu-architecture=sm_{}", capability);
  // Kernels say where they multiply and add as one, as they do on the CPU.
  const std::array options = {architecture.c_str(), "--fmad=false", "-w", "--ptxas-options=-v"};
  const int status = nvrtc().compile.call(program, static_cast<int>(options.size()), options.data());
  const std::string log = without_end(read(program, nvrtc().log_size, nvrtc().log));
  SUPPLE_CHECK(status != kCompilationFailed, "NVRTC refused a kernel: " + log);
  if (status != 0)
    throw DeviceError(fmt::format("NVRTC failed: {}\n{}", nvrtc().error_text.call(status), log));
  const std::string binary = read(program, nvrtc().binary_size, nvrtc().binary);
  const auto bytes = std::as_bytes(std::span(binary));
  return {{bytes.begin(), bytes.end()}, without_end(read(program, nvrtc().ptx_size, nvrtc().ptx)), log};
}

int nearest_capability(int capability) {
  const std::vector<int> known = known_capabilities();
  const auto later = std::ranges::upper_bound(known, capability);
  if (later != known.begin()) return *std::prev(later);
  throw DeviceError(
      fmt::format("this GPU (sm_{}) is too old for NVRTC {}: install version 12, or use device=\"opencl\"",
                  capability, nvrtc_version()));
}

std::string nvrtc_version() {
  int major = 0;
  int minor = 0;
  call(nvrtc().version, &major, &minor);
  return fmt::format("{}.{}", major, minor);
}

}  // namespace supple::gpu
