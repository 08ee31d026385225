#include "driver/installation.h"

#include <dlfcn.h>
#include <link.h>

#include "base/error.h"
#include "base/hash.h"

namespace supple {
namespace {

Dl_info own_library() {
  Dl_info info{};
  SUPPLE_CHECK(dladdr(reinterpret_cast<void*>(&own_library), &info) != 0, "the library cannot find itself");
  return info;
}

/// Found as the library loads, since its path may be relative to a working folder that will change.
const std::filesystem::path kFolder = [] {
  std::error_code ignored;
  return std::filesystem::canonical(own_library().dli_fname, ignored).parent_path();
}();

}  // namespace

std::string build_identity() {
  // The linker puts a hash of the library among its notes.
  const auto* base = static_cast<const std::byte*>(own_library().dli_fbase);
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(base);
  std::string identity = SUPPLE_VERSION;
  for (const Elf64_Phdr& segment :
       std::span(reinterpret_cast<const Elf64_Phdr*>(base + header.e_phoff), header.e_phnum)) {
    if (segment.p_type == PT_NOTE) identity += " " + digest({base + segment.p_vaddr, segment.p_filesz});
  }
  return identity;
}

std::filesystem::path library_folder() { return kFolder; }

std::filesystem::path install_prefix() { return kFolder.parent_path(); }

}  // namespace supple
