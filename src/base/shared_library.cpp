#include "base/shared_library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"

namespace supple {

std::optional<SharedLibrary> SharedLibrary::open(const std::vector<std::string>& files) {
  for (const std::string& file : files) {
    if (void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) return SharedLibrary(handle, file);
  }
  return std::nullopt;
}

std::optional<SharedLibrary> SharedLibrary::already_loaded(const char* function) {
  Dl_info found{};
  const void* address = dlsym(RTLD_DEFAULT, function);
  return address != nullptr && dladdr(address, &found) != 0 ? open({found.dli_fname}) : std::nullopt;
}

std::optional<SharedLibrary> SharedLibrary::open_cuda(const std::string& name) {
  std::vector<std::string> folders;
  if (const char* home = secure_getenv("CUDA_HOME"); home != nullptr && *home != 0)
    folders = {home + std::string("/lib64/"), home + std::string("/lib/")};
  folders.emplace_back();
  Dl_info own{};
  if (dladdr(reinterpret_cast<void*>(&SharedLibrary::open), &own) != 0 && own.dli_fname[0] == '/') {
    const std::filesystem::path package =
        std::filesystem::path(own.dli_fname).lexically_normal().parent_path().parent_path();
    if (package.filename() == "supple") {
      for (const char* part : {"cu13", "cuda_nvrtc", "cublas"})
        folders.push_back(package.parent_path() / "nvidia" / part / "lib" / "");
    }
  }
  folders.emplace_back("/usr/local/cuda/lib64/");
  std::vector<std::string> files;
  for (const std::string& folder : folders) {
    for (const int version : {13, 12}) files.push_back(fmt::format("{}lib{}.so.{}", folder, name, version));
  }
  return open(files);
}

void SharedLibrary::open_beside(const std::string& name) const {
  if (const std::filesystem::path file = file_; file.has_parent_path()) open({file.parent_path() / name});
}

void* SharedLibrary::symbol(const char* name) const {
  if (void* found = dlsym(handle_, name)) return found;
  throw DeviceError(fmt::format("{} has no function {}: install a later version", quote(file_), name));
}

}  // namespace supple
