#pragma once

#include <optional>
#include <string>
#include <vector>

namespace supple {

/// A library that Supple works without, and so opens only when it is wanted. It stays open.
class SharedLibrary {
 public:
  /// The first of these files that opens.
  static std::optional<SharedLibrary> open(const std::vector<std::string>& files);
  /// What the process has linked or preloaded, if that has such a function.
  static std::optional<SharedLibrary> already_loaded(const char* function);
  /// A library of the CUDA toolkit, such as "nvrtc": under $CUDA_HOME, where the system finds it, among
  /// NVIDIA's Python packages beside Supple's, or under /usr/local/cuda.
  static std::optional<SharedLibrary> open_cuda(const std::string& name);

  /// Opens a file in the same folder, if there is one.
  void open_beside(const std::string& name) const;

  /// Throws DeviceError if it has no such function.
  template <typename Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }

 private:
  SharedLibrary(void* handle, std::string file) : handle_(handle), file_(std::move(file)) {}
  void* symbol(const char* name) const;

  void* handle_;
  std::string file_;
};

/// A function of such a library, with its name for messages.
template <typename Signature>
struct Imported {
  Imported(const SharedLibrary& library, const char* name)
      : name(name), call(library.function<Signature>(name)) {}

  const char* name;
  Signature* call;
};

}  // namespace supple
