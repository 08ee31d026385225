#pragma once

#include "driver/gradients.h"
#include "runtime/module.h"
#include "tools/calls/inputs.h"
#include "tools/calls/report_parts.h"

// Holds a compiled model to the reference, and says where it goes wrong.
namespace supple::verification {

using tools::Json;

enum class Judge : std::uint8_t { Reference, Cpu, OnnxRuntime };
/// Throws InputError on another name.
Judge parse_judge(std::string_view name);

struct Options {
  /// Its device is the one to verify.
  BuildOptions build = {};
  int threads = 0;
  tools::InputRequest request = {};
  Judge judge = Judge::Reference;
  /// With any, it is the gradient that they describe that is verified.
  std::vector<gradient::Request> gradients = {};
  /// Whether to try other sizes than those of the request.
  bool tries_edges = true;
  /// Code that was compiled from the source before, to run in place of a new compilation.
  std::optional<Bundle> stored = {};
  /// Where to save a fault's small model and its inputs. If it is empty, they are not saved.
  std::filesystem::path folder = {};
  /// The interpreter that has ONNX Runtime, as `tools::run_python` takes it.
  std::string python = {};
  /// Is told of each stage as it starts.
  std::function<void(const std::string&)> on_stage = [](const std::string& /*stage*/) {};
};

/// The request for the gradient by every float input, and by the weights that a trainer would update.
gradient::Request whole_gradient(const onnx::Source& source, const onnx::ImportOptions& options);

/// The report, as docs/verify.md describes it. Throws as compiling the model and calling it would.
Json verify(const onnx::Source& source, const Options& options);

/// That report for a terminal.
std::string verification_text(const Json& report);

}  // namespace supple::verification
