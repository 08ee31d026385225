#pragma once

#include "abi/bundle.h"
#include "driver/cache.h"
#include "driver/compile.h"
#include "tools/calls/call_reports.h"

// The reports that need no call.
namespace supple::tools {

/// The signature, the run-time checks, the fusion groups and the memory plan, with its bytes at `sizes`.
std::string explain_report(const Compilation& compilation, const DimMap<Dim>& sizes, Format format);

/// The text of one stage of the pipeline.
std::string stage_report(const std::string& stage, const std::string& text, Format format);

/// The signature and the targets of a compiled model, and either the `files` that it was written to, or else
/// its fusion groups.
std::string bundle_report(const Bundle& bundle, const std::vector<std::filesystem::path>& files,
                          Format format);

/// The devices of this machine, and why a kind has none.
std::string devices_report(Format format);

/// The same, with the result of a small model on each device, and what is wrong with the set-up. Call it
/// before this process has used a GPU.
std::string diagnosis_report(Format format);

std::string cache_report(const Cache& cache, Format format);

}  // namespace supple::tools
