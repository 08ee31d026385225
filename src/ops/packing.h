#pragma once

#include "ops/basic.h"

// Small codes that lie end to end in words, least significant bit first.
namespace supple::ops {

/// The bytes that `count` elements of a coded type fill.
size_t packed_bytes(int64_t count, DType dtype);
/// A host tensor of a coded type, from the `packed_bytes` at `packed`.
Tensor unpack_bytes(const std::byte* packed, DType dtype, const Integers& shape);
/// Splits each byte along the last axis into codes of `dtype`, which is U2, U4 or U8. A constant gives a
/// constant.
Value unpack_bytes(Value bytes, DType dtype);

/// Each group of codes is stored as one number, whose digits they are, in as few bits as hold any such.
struct Grouping {
  int64_t radix;
  int64_t size = 1;
};

/// Packs U8 codes along `axis` into words of an unsigned type. Each row starts a new word.
Value pack(Value codes, int64_t axis, const Grouping& grouping, DType word);
/// The inverse, for rows of `count` codes.
Value unpack(Value words, int64_t axis, const Grouping& grouping, const Dim& count);

}  // namespace supple::ops
