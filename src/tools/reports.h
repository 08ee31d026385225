#pragma once

#include "driver/compile.h"
#include "tools/npy.h"
#include "tools/timing.h"

// What the command prints. A report's text is rendered from its JSON, so the two cannot disagree.
namespace supple::tools {

enum class Format : std::uint8_t { Text, Json };

/// The shapes of one call, and a summary of each output's values.
std::string run_report(const Model& model, std::span<const Tensor> inputs,
                       std::span<const NamedTensor> outputs, Format format);

std::string bench_report(const Model& model, std::span<const Tensor> inputs, double compile_seconds,
                         const Timing& timing, Format format);

/// The signature, the run-time checks, the fusion groups and the memory plan, with its bytes at `sizes`.
std::string explain_report(const Compilation& compilation, const DimMap<Dim>& sizes, Format format);

/// The text of one stage of the pipeline.
std::string stage_report(const std::string& stage, const std::string& text, Format format);

}  // namespace supple::tools
