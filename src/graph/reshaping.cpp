#include "graph/reshaping.h"

namespace supple {

std::vector<Dim> reshape_subscripts(const std::vector<Dim>& at, const Shape& from, const Shape& to) {
  // Runs of axes with equal products map to each other on their own, which keeps divisions out of the other
  // axes.
  std::vector<Dim> result;
  size_t from_start = 0;
  while (result.size() < to.size()) {
    const std::span<const Dim> sources = std::span(from).subspan(from_start);
    const std::span<const Dim> targets = std::span(to).subspan(result.size());
    size_t source_count = sources.size();
    size_t target_count = targets.size();
    for (size_t t = targets.size(); t-- > 1;) {
      const Dim size = product(targets.first(t));
      for (size_t s = sources.size() + 1; s-- > 0;) {
        if (size != 0 && product(sources.first(s)) == size)
          std::tie(source_count, target_count) = std::pair(s, t);
      }
    }
    const Dim position =
        flatten(std::span(at).subspan(from_start, source_count), sources.first(source_count));
    for (const Dim& subscript : unflatten(position, targets.first(target_count))) result.push_back(subscript);
    from_start += source_count;
  }
  return result;
}

Integers inverse(const Integers& order) {
  Integers result(order.size());
  for (size_t i = 0; i < order.size(); ++i) result[order[i]] = static_cast<int64_t>(i);
  return result;
}

}  // namespace supple
