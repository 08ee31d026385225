#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/tensor.h"

// NumPy's files. Each function throws InputError, with the path and the cause, when it cannot do its job.
// A bfloat16 array is stored as NumPy stores ml_dtypes': as two untyped bytes an element.
// An array of a coded type is written and read as the uint8 array of its codes.
namespace supple::tools {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

Tensor read_npy(const std::filesystem::path& path);
/// Reads what `numpy.savez` writes: an archive without compression.
std::vector<NamedTensor> read_npz(const std::filesystem::path& path);

void write_npy(const std::filesystem::path& path, const Tensor& tensor);
void write_npz(const std::filesystem::path& path, const std::vector<NamedTensor>& tensors);

}  // namespace supple::tools
