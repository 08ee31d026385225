#pragma once

#include <map>
#include <string>

#include "base/tensor.h"

namespace supple::training {

/// The contents of a safetensors file of floats. All its text is UTF-8.
struct Safetensors {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> metadata;
};

/// Writes dense tensors, whole or not at all. Throws InputError.
void write_safetensors(const std::filesystem::path& path, const Safetensors& contents);

/// Throws ModelError if the file cannot be read or is damaged.
Safetensors read_safetensors(const std::filesystem::path& path);

}  // namespace supple::training
