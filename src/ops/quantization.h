#pragma once

#include "ops/basic.h"

// Linear quantisation. Each formula is spelt one way, because passes find it and make it fast. A scale or a
// zero point broadcasts to the tensor that it describes, and a null zero point is 0.
namespace supple::ops {

/// A tensor that stands for `(codes - zero) * scale`.
struct Quantized {
  Value codes;
  Value scale;
  Value zero;
};

/// `cast(codes, dtype) - cast(zero, dtype)`. An integer product is a product of two of these in I32.
Value centred(Value codes, Value zero, DType dtype);
/// The values, in float32.
Value dequantize(const Quantized& x);

/// Rounds `quotient`, adds `zero`, and saturates to `dtype`. A coded float saturates only if asked to.
Value to_codes(Value quotient, Value zero, DType dtype, bool saturate = true);
/// Quantises a float32 tensor to U8 over its own range, which is stretched to hold 0.
Quantized quantize_dynamically(Value x);

/// Repeats each element along `axis` for a block of `block` elements, of which there are `size` in all.
/// It is a view. The last block may be short.
Value repeat_blocks(Value x, int64_t axis, int64_t block, const Dim& size);

}  // namespace supple::ops
