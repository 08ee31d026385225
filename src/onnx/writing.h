#pragma once

#include "onnx/source.h"

// A model with other values for some of its initializers. All else stays byte for byte as it was.
namespace supple::onnx {

/// Dense tensors of the initializers' own types and shapes, by name. An empty one leaves the data out.
using NewWeights = std::map<std::string, Tensor, std::less<>>;

/// The new model in memory of its own, with its external data.
Source with_weights(const Source& source, const NewWeights& weights);

/// The largest model that protobuf reads.
constexpr size_t kLargestModel = INT32_MAX;

/// Writes the new model, whole or not at all, as one file. If that would be larger than `most_bytes`, the
/// weights go into a file beside it, which is named after its contents. Throws InputError.
void write_model(const Source& source, const NewWeights& weights, const std::filesystem::path& path,
                 size_t most_bytes = kLargestModel);

}  // namespace supple::onnx
