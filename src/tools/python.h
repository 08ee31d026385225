#pragma once

#include <string>
#include <vector>

// The peers are Python packages, so what drives them is in Supple's own.
namespace supple::tools {

/// Runs one of that package's modules, waits for it, and gives its exit status. `python` is the interpreter;
/// by default, the one in SUPPLE_PYTHON, a checkout's own, or python3. Throws DeviceError if it cannot start.
int run_python(const std::string& python, const std::string& module,
               const std::vector<std::string>& arguments);

/// The same in place of this process.
[[noreturn]] void become_python(const std::string& module, const std::vector<std::string>& arguments);

}  // namespace supple::tools
