#pragma once

#include "tools/verify/subject.h"

namespace supple::verification {

/// A model in ONNX Runtime, which runs in a Python process of its own for each call.
class OnnxRuntime {
 public:
  /// The graph is the source's, and must outlive it. Throws UnsupportedError if the two cannot be compared.
  OnnxRuntime(const onnx::Source& source, const Subject& subject, std::string python);
  OnnxRuntime(const OnnxRuntime&) = delete;
  OnnxRuntime& operator=(const OnnxRuntime&) = delete;
  ~OnnxRuntime();

  /// Throws InputError, with ONNX Runtime's message, if that fails, and DeviceError if it is not installed.
  Tensors run(const Tensors& inputs) const;

 private:
  const Graph& graph_;
  std::string python_;
  std::filesystem::path folder_;
};

}  // namespace supple::verification
