#pragma once

#include "tools/calls/npy.h"
#include "tools/calls/timing.h"

// What the command prints. A report's text is rendered from its JSON, so the two cannot disagree.
namespace supple::tools {

enum class Format : std::uint8_t { Text, Json };

/// The shapes of one call, and a summary of each output's values.
std::string run_report(const Model& model, std::span<const Tensor> inputs,
                       std::span<const NamedTensor> outputs, Format format);

/// `compile_seconds` is that of loading, for a model that was compiled before.
std::string bench_report(const Model& model, std::span<const Tensor> inputs, double compile_seconds,
                         const Timing& timing, Format format);

}  // namespace supple::tools
