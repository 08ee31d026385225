#include "tools/python.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "driver/installation.h"

namespace supple::tools {
namespace {

namespace fs = std::filesystem;

/// The folder that holds the package, if this is a wheel or a checkout.
fs::path package_parent() {
  std::error_code ignored;
  for (const fs::path& folder : {install_prefix().parent_path(), install_prefix().parent_path() / "python"}) {
    if (fs::exists(folder / "supple/__init__.py", ignored)) return folder;
  }
  return {};
}

std::string default_python() {
  if (const char* given = secure_getenv("SUPPLE_PYTHON"); given != nullptr && *given != 0) return given;
  std::error_code ignored;
  const fs::path own = package_parent().parent_path() / ".venv/bin/python";
  return !package_parent().empty() && fs::exists(own, ignored) ? own.string() : "python3";
}

class Command {
 public:
  Command(const std::string& python, const std::string& module, const std::vector<std::string>& arguments) {
    // The working folder is left off the path, so that no file that lies beside a model is imported.
    constexpr const char* kStart = R"(import importlib.util, runpy, sys
folder, module = sys.argv.pop(1), sys.argv.pop(1)
sys.path[:] = filter(None, [folder, *sys.path])
if importlib.util.find_spec("supple") is None:
    print("supple: this needs Supple's Python package: install it, or set SUPPLE_PYTHON", file=sys.stderr)
    sys.exit(2)
runpy.run_module(module, run_name="__main__"))";
    words_ = {python.empty() ? default_python() : python, "-c", kStart, package_parent(), module};
    words_.insert(words_.end(), arguments.begin(), arguments.end());
    for (std::string& word : words_) pointers_.push_back(word.data());
    pointers_.push_back(nullptr);
  }

  char* const* words() const { return pointers_.data(); }

  [[noreturn]] void fail(int error) const {
    throw DeviceError(fmt::format("cannot start {}: {}; set SUPPLE_PYTHON to a Python that has Supple",
                                  quote(words_[0]), std::strerror(error)));
  }

 private:
  std::vector<std::string> words_;
  std::vector<char*> pointers_;
};

}  // namespace

int run_python(const std::string& python, const std::string& module,
               const std::vector<std::string>& arguments) {
  const Command command(python, module, arguments);
  pid_t child = 0;
  if (const int error = posix_spawnp(&child, command.words()[0], nullptr, nullptr, command.words(), environ))
    command.fail(error);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  constexpr int kSignalled = 128;
  return WIFEXITED(status) ? WEXITSTATUS(status) : kSignalled + WTERMSIG(status);
}

void become_python(const std::string& module, const std::vector<std::string>& arguments) {
  const Command command("", module, arguments);
  execvp(command.words()[0], command.words());
  command.fail(errno);
}

}  // namespace supple::tools
