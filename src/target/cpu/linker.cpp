#include "target/cpu/linker.h"

#include <lld/Common/Driver.h>
#include <llvm/Plugins/PassPlugin.h>
#include <pthread.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <mutex>

#include "base/error.h"
#include "base/memory.h"

LLD_HAS_DRIVER(elf)

// lld refers to every target that LLVM was built with, and to Polly. Defining those entry points as empty
// keeps some 70 MB of code that Supple never runs out of the library.
#define SUPPLE_HIDDEN __attribute__((visibility("hidden")))
#define SUPPLE_WITHOUT_TARGET(name)                                   \
  extern "C" SUPPLE_HIDDEN void LLVMInitialize##name##TargetInfo() {} \
  extern "C" SUPPLE_HIDDEN void LLVMInitialize##name##Target() {}     \
  extern "C" SUPPLE_HIDDEN void LLVMInitialize##name##TargetMC() {}   \
  extern "C" SUPPLE_HIDDEN void LLVMInitialize##name##AsmPrinter() {} \
  extern "C" SUPPLE_HIDDEN void LLVMInitialize##name##AsmParser() {}
// clang-format off
SUPPLE_WITHOUT_TARGET(AMDGPU) SUPPLE_WITHOUT_TARGET(ARM) SUPPLE_WITHOUT_TARGET(AVR) SUPPLE_WITHOUT_TARGET(BPF)
SUPPLE_WITHOUT_TARGET(Hexagon) SUPPLE_WITHOUT_TARGET(Lanai) SUPPLE_WITHOUT_TARGET(LoongArch)
SUPPLE_WITHOUT_TARGET(M68k) SUPPLE_WITHOUT_TARGET(MSP430) SUPPLE_WITHOUT_TARGET(Mips) SUPPLE_WITHOUT_TARGET(NVPTX)
SUPPLE_WITHOUT_TARGET(PowerPC) SUPPLE_WITHOUT_TARGET(RISCV) SUPPLE_WITHOUT_TARGET(SPIRV)
SUPPLE_WITHOUT_TARGET(Sparc) SUPPLE_WITHOUT_TARGET(SystemZ) SUPPLE_WITHOUT_TARGET(VE)
SUPPLE_WITHOUT_TARGET(WebAssembly) SUPPLE_WITHOUT_TARGET(XCore) SUPPLE_WITHOUT_TARGET(Xtensa)
// NOLINTNEXTLINE(misc-use-internal-linkage,readability-identifier-naming)
SUPPLE_HIDDEN llvm::PassPluginLibraryInfo getPollyPluginInfo() { return {}; }
// clang-format on

namespace supple::cpu {
namespace {

/// lld works only on files.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const std::string& parent) {
    std::string pattern = parent + "/supple-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) throw DeviceError("cannot create a folder in " + parent);
    path_ = pattern;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string file(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

/// lld keeps global state, so it links one image at a time; and a fork must not catch it half way.
std::mutex& linker_mutex() {
  static std::mutex mutex;
  static const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  static_cast<void>(registered);
  return mutex;
}

std::vector<std::byte> link_in(const TemporaryFolder& folder, const std::vector<std::string>& objects) {
  // Segments start on 64 KiB boundaries, so that the image loads whatever the size of a page.
  std::vector<std::string> arguments = {
      "ld.lld", "-shared", "-Bsymbolic", "--no-undefined",      "--threads=1", "--no-mmap-output-file",
      "-z",     "norelro", "-z",         "max-page-size=65536", "-o",          folder.file("image.so")};
  for (size_t i = 0; i < objects.size(); ++i) {
    arguments.push_back(folder.file(std::to_string(i) + ".o"));
    if (!(std::ofstream(arguments.back(), std::ios::binary) << objects[i] << std::flush)) {
      throw DeviceError("cannot write " + arguments.back() + ": the disk may be full");
    }
  }
  std::vector<const char*> pointers;
  for (const std::string& argument : arguments) pointers.push_back(argument.c_str());

  std::string messages;
  llvm::raw_string_ostream stream(messages);
  const std::scoped_lock lock(linker_mutex());
  if (lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0) {
    SUPPLE_CHECK(messages.find("undefined symbol") == std::string::npos, messages);
    throw DeviceError(messages);
  }
  const std::shared_ptr<Storage> image = map_file(folder.file("image.so"));
  return {image->data(), image->data() + image->size()};
}

}  // namespace

std::vector<std::byte> link(const std::vector<std::string>& objects) {
  const char* preferred = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe)
  std::string causes;
  for (const char* parent : {preferred, "/tmp", "/dev/shm", "/var/tmp"}) {
    if (parent == nullptr || parent[0] != '/') continue;
    try {
      return link_in(TemporaryFolder(parent), objects);
    } catch (const DeviceError& error) {
      causes += std::string("\n  ") + error.what();
    }
  }
  throw DeviceError("cannot link the model's code: set TMPDIR to a temporary folder with room to write" +
                    causes);
}

}  // namespace supple::cpu
