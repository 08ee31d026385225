#pragma once

#include <vector>

namespace supple::tools {

/// What no kernel can beat on this machine, with a given number of threads.
struct Roofline {
  struct Bandwidth {
    /// The bytes that the threads, between them, read over and over.
    double working_set;
    double bytes_per_second;
  };

  /// Float32 multiply-adds in the widest vectors, counted as two operations each.
  double operations_per_second = 0;
  /// From a working set that the cores' own caches hold to one that only memory does.
  std::vector<Bandwidth> bandwidths;

  /// The time that it takes to read `bytes` of a working set of that size.
  double read_seconds(double bytes, double working_set) const;
};

/// Takes about half a second. Throws DeviceError if there is no memory for it.
Roofline measure_roofline(int threads);

}  // namespace supple::tools
