#include "tools/diagnosis.h"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>

#include "base/error.h"
#include "base/text.h"
#include "driver/cache.h"
#include "onnx/kernel_model.h"
#include "tools/verify/verify.h"

namespace supple::tools {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kPatienceSeconds = 60;

std::optional<std::string> variable(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

std::string first_line(const fs::path& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

/// Sorted, and none if it cannot be read.
std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator next(folder, error); !error && next != fs::directory_iterator();
       next.increment(error))
    files.push_back(next->path());
  std::ranges::sort(files);
  return files;
}

/// Why a library does not load, or "".
std::string load_failure(const std::string& library) {
  try {
    return in_child([&] { return dlopen(library.c_str(), RTLD_NOW) == nullptr ? dlerror() : ""; });
  } catch (const DeviceError& error) {
    return error.what();
  }
}

void inspect_permissions(const std::string& subject, const fs::path& folder, std::string_view prefix,
                         std::vector<Finding>& findings) {
  for (const fs::path& node : files_in(folder)) {
    std::error_code ignored;
    if (!node.filename().string().starts_with(prefix) || !fs::is_character_file(node, ignored) ||
        access(node.c_str(), R_OK | W_OK) == 0)
      continue;
    findings.push_back({subject, "this user may not open " + quote(node.string()),
                        "join the group that owns it, which is often video or render"});
    return;
  }
}

bool has_nvidia_gpu() {
  return std::ranges::any_of(files_in("/sys/bus/pci/devices"), [](const fs::path& device) {
    return first_line(device / "vendor") == "0x10de" && first_line(device / "class").starts_with("0x03");
  });
}

void inspect_cuda(std::vector<Finding>& findings) {
  if (const auto visible = variable("CUDA_VISIBLE_DEVICES");
      visible && (visible->empty() || visible->starts_with('-')))
    findings.push_back({"cuda",
                        fmt::format("CUDA_VISIBLE_DEVICES is {}, which hides every GPU", quote(*visible)),
                        "unset it"});
  std::error_code ignored;
  if (const auto home = variable("CUDA_HOME"); home && !home->empty() && !fs::is_directory(*home, ignored))
    findings.push_back({"cuda", fmt::format("CUDA_HOME is {}, which is no folder", quote(*home)),
                        "point it at a CUDA toolkit, or unset it"});
  const std::string failure = load_failure("libcuda.so.1");
  const bool is_absent = failure.starts_with("libcuda.so.1: cannot open");
  if (!failure.empty() && (!is_absent || has_nvidia_gpu())) {
    findings.push_back({"cuda",
                        is_absent ? "this machine has an NVIDIA GPU, but no libcuda.so.1"
                                  : "the driver's library does not load: " + failure,
                        "install the NVIDIA driver; start a container with --gpus all"});
  }
  inspect_permissions("cuda", "/dev", "nvidia", findings);
}

void inspect_opencl(std::vector<Finding>& findings) {
  const std::optional<std::string> given = variable("OCL_ICD_VENDORS");
  const fs::path place = given && !given->empty() ? *given : "/etc/OpenCL/vendors";
  std::error_code ignored;
  // The variable may also name one driver, which the loader looks for by itself.
  if (given && place.has_extension() && !fs::is_directory(place, ignored)) return;
  std::vector<fs::path> drivers = files_in(place);
  std::erase_if(drivers, [](const fs::path& file) { return file.extension() != ".icd"; });
  if (drivers.empty() && given)
    findings.push_back(
        {"opencl", fmt::format("OCL_ICD_VENDORS is {}, which has no .icd file", quote(*given)), "unset it"});
  for (const fs::path& file : drivers) {
    const std::string library = first_line(file);
    if (const std::string failure = library.empty() ? "it is empty" : load_failure(library);
        !failure.empty()) {
      findings.push_back(
          {"opencl",
           fmt::format("the driver that {} names does not load: {}", quote(file.string()), quote(failure)),
           "install that driver again, or remove the file"});
    }
  }
  inspect_permissions("opencl", "/dev/dri", "renderD", findings);
}

void inspect_cache(std::vector<Finding>& findings) {
  try {
    const Cache cache = Cache::standard();
    if (!cache.is_enabled()) return;
    std::error_code ignored;
    fs::path folder = fs::absolute(cache.folder(), ignored);
    while (folder.has_relative_path() && !fs::exists(folder, ignored)) folder = folder.parent_path();
    if (fs::is_directory(folder, ignored) && access(folder.c_str(), W_OK) == 0) return;
    findings.push_back(
        {"cache",
         fmt::format("{} cannot be written, so every process compiles anew", quote(cache.folder().string())),
         "set SUPPLE_CACHE_DIR to a folder that can"});
  } catch (const Error& error) {
    findings.push_back({"cache", error.what(), "correct it, or unset it"});
  }
}

[[noreturn]] void serve(const std::function<std::string()>& work, int pipe) {
  alarm(kPatienceSeconds);
  std::string text;
  int status = 0;
  try {
    text = work();
  } catch (const std::exception& error) {
    text = error.what();
    status = 1;
  }
  _exit(write(pipe, text.data(), text.size()) == std::ssize(text) ? status : 1);
}

}  // namespace

std::vector<Finding> inspect_setup() {
  std::vector<Finding> findings;
  inspect_cuda(findings);
  inspect_opencl(findings);
  inspect_cache(findings);
  return findings;
}

std::string in_child(const std::function<std::string()>& work) {
  std::array<int, 2> ends = {};
  const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
  if (child < 0) throw DeviceError(fmt::format("cannot start a process: {}", std::strerror(errno)));
  if (child == 0) serve(work, ends[1]);
  close(ends[1]);
  std::string text;
  std::array<char, 4096> buffer = {};
  for (ssize_t count = 0; (count = ::read(ends[0], buffer.data(), buffer.size())) > 0;)
    text.append(buffer.data(), count);
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  if (status == 0) return text;
  if (WIFEXITED(status))
    throw DeviceError(text.empty() ? "the driver ended the process: install it again" : text);
  throw DeviceError(
      WTERMSIG(status) == SIGALRM
          ? fmt::format("the driver gave no answer in {} seconds: install it again", kPatienceSeconds)
          : fmt::format("the driver crashed ({}): install it again", strsignal(WTERMSIG(status))));
}

void try_device(DeviceName device) {
  const onnx::Source source(onnx::kernel_model(R"(
def trial(x: f32[M, 37]) -> (y: f32[M, 37]) {
  s[i] += exp(x[i, j])
  y[i, j] = x[i, j] / s[i]
})"));
  const tools::Json report = verification::verify(
      source, {.build = {.device = device}, .request = {.tensors = {}, .sizes = {{"M", 5}}}});
  if (report["ok"] == false) throw DeviceError("a small model gives wrong results there: update its driver");
}

}  // namespace supple::tools
