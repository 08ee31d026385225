#include "shape/index_bounds.h"

#include <ranges>

namespace supple {

std::optional<Dim> bound_over(Dim dim, End end, std::span<const Symbol> indices) {
  for (const Symbol& index : std::views::reverse(indices)) {
    const std::optional<Dim> bound = bound_over(dim, end, index, 0, index.extent() - 1);
    if (!bound) return std::nullopt;
    dim = *bound;
  }
  return dim;
}

}  // namespace supple
