#pragma once

#include <filesystem>
#include <map>

#include "graph/graph.h"

namespace supple::onnx {

struct ImportOptions {
  /// Restates the shapes of inputs, by name: "batch, length<=512" or "1, 3, 224, 224".
  std::map<std::string, std::string> shapes;
};

/// Reads a model, and the external data beside it. The graph's constants are views of the mapped files.
/// Throws ModelError, or one UnsupportedError that lists every node that cannot be compiled.
std::unique_ptr<Graph> import_file(const std::filesystem::path& path, const ImportOptions& options = {});

/// The same for a serialised model in memory, which can have no external data.
std::unique_ptr<Graph> import_bytes(const std::shared_ptr<Storage>& bytes, const ImportOptions& options = {});

}  // namespace supple::onnx
