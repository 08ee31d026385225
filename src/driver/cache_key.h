#pragma once

#include "driver/build.h"

namespace supple {

/// A digest of all that decides a build: the contents of the model and of its external data, the options,
/// what was `assumed` of a call, the compiler and the CPU. There is none if a file of the model cannot be
/// read.
std::optional<std::string> cache_key(const onnx::Source& source, const BuildOptions& options,
                                     const onnx::Boundary* assumed);

}  // namespace supple
