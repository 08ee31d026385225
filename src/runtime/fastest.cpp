#include "runtime/fastest.h"

#include <algorithm>
#include <bit>

namespace supple {
namespace {

/// A first call loads code and allocates, and a GPU has its graphs from the fourth on. A device that is far
/// behind gets fewer trials.
constexpr int kFewestTrials = 2;
constexpr int kMostTrials = 5;
constexpr double kHopeless = 4;

size_t class_of(std::int64_t elements) { return std::bit_width<std::uint64_t>(elements); }

}  // namespace

size_t Fastest::choose(std::int64_t elements) const {
  const auto record_of = [&](size_t device) -> const Record& { return classes_[device][class_of(elements)]; };
  size_t best = 0;
  for (size_t device = 0; device < classes_.size(); ++device) {
    if (record_of(device).calls < kFewestTrials) return device;
    if (record_of(device).pace < record_of(best).pace) best = device;
  }
  for (size_t device = 0; device < classes_.size(); ++device) {
    if (record_of(device).calls < kMostTrials && record_of(device).pace < kHopeless * record_of(best).pace)
      return device;
  }
  return best;
}

void Fastest::record(size_t device, std::int64_t elements, double seconds) {
  Record& own = classes_[device][class_of(elements)];
  // Once the trials are over the choice stands, so that equal inputs get equal results.
  if (own.calls >= kMostTrials) return;
  const double pace = seconds / static_cast<double>(std::max<std::int64_t>(elements, 1));
  if (own.calls == 0 || pace < own.pace) own.pace = pace;
  ++own.calls;
}

}  // namespace supple
