#pragma once

#include "abi/bundle.h"

// The forms in which a compiled model is shipped.
namespace supple {

struct EmitOptions {
  /// "model" for a .supple file, "library" or "executable".
  std::string kind = "model";
  /// What a library's function and header are named after. By default its file: "minilm" for libminilm.so.
  std::string name = {};
  /// A folder with a folder of stubs for each architecture. By default, the one beside the compiler's
  /// library.
  std::filesystem::path stubs = {};
};

/// Throws InputError on a mistake that `emit` would find, for code of these architectures.
void check_emit(const std::vector<std::string>& architectures, const std::filesystem::path& path,
                const EmitOptions& options);

/// Writes each file whole or not at all, and returns their paths. Throws InputError.
std::vector<std::filesystem::path> emit(const Bundle& bundle, const std::filesystem::path& path,
                                        const EmitOptions& options = {});

}  // namespace supple
