#pragma once

#include "ops/basic.h"

// The block formats of GGUF files.
namespace supple::ops {

struct GgufFormat {
  std::string_view name;
  int64_t elements;
  int64_t bytes;
  /// Turns [blocks, bytes] U8 into [blocks, elements] F32.
  Value (*decode)(Value blocks);
};

/// By its name in lower case, such as "q4_0". Null if there is none, or if it needs a trained codebook.
const GgufFormat* find_gguf_format(std::string_view name);

/// The float32 tensor of `shape` that a vector of bytes holds.
Value dequantize_gguf(Value bytes, const GgufFormat& format, const Integers& shape);

}  // namespace supple::ops
