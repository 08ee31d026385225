#pragma once

#include <cstdint>
#include <string>

// Seeded affine programs with loop-carried dependences. Each takes `x[N, M]` and `w[T]`.
namespace supple::test {

/// Its results are exact in any order. A schedule may break a dependence.
std::string random_kernel(std::uint64_t seed, bool has_schedule);
/// One of float64, which is not linear.
std::string random_smooth_kernel(std::uint64_t seed);

}  // namespace supple::test
