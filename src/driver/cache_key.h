#pragma once

#include "driver/build.h"

namespace supple {

/// A digest of a model and its external data. There is none if one of its files cannot be read.
std::optional<std::string> contents_digest(const onnx::Source& source);

/// A digest of all that decides a build: those `contents`, the options, what was `assumed` of a call, the
/// `recipe` of a graph that is derived from the model's, the compiler and the CPU.
std::string cache_key(const std::string& contents, const BuildOptions& options, const onnx::Boundary* assumed,
                      const std::string& recipe);

}  // namespace supple
