#pragma once

#include <functional>

#include "abi/artifact.h"

// The part of a .supple file that describes the rest: a protocol buffer.
namespace supple {

struct Index {
  std::string producer;
  std::string key;
  std::vector<Artifact> artifacts;
  /// One for each block of the weights.
  std::vector<std::uint64_t> checksums;
};

/// `offset_of` gives the place in the file of a constant's elements.
std::string encode_index(const Index& index, const std::function<int64_t(const Tensor&)>& offset_of);

/// The constants view `file`, and must lie within its first `weights_end` bytes. Throws ModelError.
Index decode_index(Bytes bytes, const std::shared_ptr<Storage>& file, size_t weights_end);

}  // namespace supple
