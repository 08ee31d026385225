#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

namespace supple {

/// Learns, from the calls that a model gets anyway, which of its devices is fastest for inputs of each size.
/// Sizes within a factor of two share a choice. Any thread may use it.
class Fastest {
 public:
  explicit Fastest(size_t devices) : classes_(devices) {}

  /// The device for a call whose inputs have that many elements in all.
  size_t choose(std::int64_t elements) const;
  void record(size_t device, std::int64_t elements, double seconds);

 private:
  struct Record {
    std::atomic<int> calls = 0;
    /// The least seconds for each element.
    std::atomic<double> pace = 0;
  };

  std::vector<std::array<Record, 64>> classes_;
};

}  // namespace supple
