#pragma once

#include <cstddef>

namespace supple {

inline size_t hash_combine(size_t seed, size_t value) {
  return (seed ^ (value + 0x9e3779b97f4a7c15ULL + (seed << 6) + (seed >> 2))) * 0xff51afd7ed558ccdULL;
}

}  // namespace supple
