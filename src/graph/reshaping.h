#pragma once

#include "base/tensor.h"
#include "shape/dim.h"

// How subscripts move through reshapes, transpositions and broadcasts.
namespace supple {

/// The subscripts in shape `to` of the element that has subscripts `at` in shape `from`.
std::vector<Dim> reshape_subscripts(const std::vector<Dim>& at, const Shape& from, const Shape& to);

/// 0 if an axis of this size is stretched by a broadcast, else 1.
inline Dim broadcast_stride(const Dim& size) { return min(size - 1, 1); }

/// Item `i` of the result is `items[order[i]]`.
template <typename T>
std::vector<T> permute(const std::vector<T>& items, const Integers& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const int64_t position : order) result.push_back(items[position]);
  return result;
}

Integers inverse(const Integers& order);

}  // namespace supple
