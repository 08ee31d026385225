#pragma once

#include "base/dtype.h"

namespace supple {

/// A dtype as DLPack describes it, in the layout of its `DLDataType`.
struct DLPackType {
  std::uint8_t code;
  std::uint8_t bits;
  std::uint16_t lanes = 1;

  bool operator==(const DLPackType& other) const = default;
};

/// A coded type is described as its bytes.
inline DLPackType to_dlpack(DType dtype) {
  enum Code : std::uint8_t { Int = 0, Unsigned = 1, Float = 2, BFloat = 4, Bool = 6 };
  Code code = is_signed(dtype) ? Int : Unsigned;
  if (is_float(dtype)) code = dtype == DType::BF16 ? BFloat : Float;
  if (dtype == DType::Bool) code = Bool;
  return {code, static_cast<std::uint8_t>(8 * size_of(dtype))};
}

inline std::optional<DType> from_dlpack(DLPackType type) {
  for (int i = 0; i <= static_cast<int>(DType::F64); ++i) {
    if (to_dlpack(static_cast<DType>(i)) == type) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace supple
