// The build compiles this file at -O2, and lets it contract multiplies and adds.
#include "tools/roofline.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>

#include "base/cpu.h"
#include "base/memory.h"
#include "runtime/thread_pool.h"
#include "tools/calls/timing.h"

namespace supple::tools {
namespace {

// Enough independent chains to cover the latency of every multiply-add unit, and few enough to stay in
// registers: Arm cores have up to four units and 32 registers, AVX2 has two and 16.
#ifdef __aarch64__
constexpr int kChains = 24;
#else
constexpr int kChains = 12;
#endif
constexpr int kSteps = 1 << 20;

constexpr size_t kMebibyte = 1 << 20;
constexpr size_t kSmallestShare = kMebibyte / 4;
/// A thread reads at least this much in one trial, so that starting it takes no noticeable time.
constexpr size_t kBytesInATrial = 32 * kMebibyte;
/// Distant streams keep more cache misses in flight than one does. The best number varies with the CPU.
constexpr std::array kStreamCounts = {1, 2, 4, 8};
constexpr int kSums = 8;

using Vector128 = float __attribute__((vector_size(16)));
using Vector256 = float __attribute__((vector_size(32)));
using Vector512 = float __attribute__((vector_size(64)));

/// Makes the optimiser compute every lane of `value`.
template <typename Vector>
[[gnu::always_inline]] inline void keep(const Vector& value) {
  [[maybe_unused]] const volatile Vector sink = value;
}

template <typename Vector>
[[gnu::always_inline]] inline void multiply_add() {
  const volatile float unknown = 0.5F;
  const Vector scale = Vector{} + unknown;
  std::array<Vector, kChains> chains;
#pragma GCC unroll 24
  for (Vector& chain : chains) chain = Vector{} + unknown;
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 24
    for (Vector& chain : chains) chain = chain * scale + scale;
  }
#pragma GCC unroll 24
  for (const Vector& chain : chains) keep(chain);
}

template <typename Vector>
[[gnu::always_inline]] inline void read(std::span<const std::byte> bytes, int streams) {
  const size_t length = bytes.size() / sizeof(Vector) / streams;
  const size_t step = kSums / streams;
  std::array<const Vector*, kSums> starts;
  for (int i = 0; i < kSums; ++i)
    starts[i] = reinterpret_cast<const Vector*>(bytes.data()) + i / step * length + i % step;
  std::array<Vector, kSums> sums = {};
  for (size_t position = 0; position + step <= length; position += step) {
#pragma GCC unroll 8
    for (int i = 0; i < kSums; ++i) sums[i] += starts[i][position];
  }
#pragma GCC unroll 8
  for (const Vector& sum : sums) keep(sum);
}

/// Both loops, compiled for one instruction set.
struct Loops {
  int lanes;
  void (*multiply_add)();
  void (*read)(std::span<const std::byte>, int);
};

#ifdef __x86_64__
[[gnu::target("avx512f")]] void multiply_add_512() { multiply_add<Vector512>(); }
[[gnu::target("avx2,fma")]] void multiply_add_256() { multiply_add<Vector256>(); }
[[gnu::target("avx512f")]] void read_512(std::span<const std::byte> bytes, int streams) {
  read<Vector512>(bytes, streams);
}
[[gnu::target("avx2,fma")]] void read_256(std::span<const std::byte> bytes, int streams) {
  read<Vector256>(bytes, streams);
}
#endif

Loops widest_loops() {
#ifdef __x86_64__
  if (host_has_feature("avx512f")) return {16, multiply_add_512, read_512};
  if (host_has_feature("avx2") && host_has_feature("fma")) return {8, multiply_add_256, read_256};
#endif
  return {4, [] { multiply_add<Vector128>(); },
          [](std::span<const std::byte> bytes, int streams) { read<Vector128>(bytes, streams); }};
}

/// The shortest of `trials` times in which the team finishes `work(share)` for a share each.
double best_seconds(Team& team, int trials, const std::function<void(size_t)>& work) {
  struct Shares final : Job {
    const std::function<void(size_t)>* work = nullptr;
    void run(int /*member*/, std::int64_t begin, std::int64_t end) override {
      for (std::int64_t share = begin; share < end; ++share) (*work)(share);
    }
  } job;
  job.work = &work;
  double best = INFINITY;
  for (int trial = 0; trial < trials; ++trial) {
    const Stopwatch stopwatch;
    team.run(job, team.size(), team.size(), 1);
    best = std::min(best, stopwatch.seconds());
  }
  return best;
}

/// More than the last cache holds.
size_t memory_working_set() {
  const size_t cache = std::max(sysconf(_SC_LEVEL3_CACHE_SIZE), 0L);
  return std::clamp(2 * cache, 256 * kMebibyte, 1024 * kMebibyte);
}

std::vector<Roofline::Bandwidth> measure_bandwidths(Team& team, const Loops& loops) {
  size_t largest = kSmallestShare;
  while (largest * team.size() < memory_working_set()) largest *= 2;
  const std::shared_ptr<Storage> memory = allocate_pages(largest * team.size());
  // Untouched pages all map to one page of zeros. The floats that this spells are not subnormal.
  best_seconds(team, 1, [&](size_t share) { std::memset(memory->data() + share * largest, 0x20, largest); });

  std::vector<Roofline::Bandwidth> bandwidths;
  for (size_t bytes = kSmallestShare; bytes <= largest; bytes *= 2) {
    const size_t passes = std::max<size_t>(kBytesInATrial / bytes, 1);
    double seconds = INFINITY;
    for (const int streams : kStreamCounts) {
      const auto read_share = [&](size_t share) {
        for (size_t pass = 0; pass < passes; ++pass)
          loops.read({memory->data() + share * largest, bytes}, streams);
      };
      seconds = std::min(seconds, best_seconds(team, passes > 1 ? 3 : 1, read_share));
    }
    const auto working_set = static_cast<double>(bytes * team.size());
    bandwidths.push_back({working_set, working_set * static_cast<double>(passes) / seconds});
  }
  return bandwidths;
}

}  // namespace

double Roofline::read_seconds(double bytes, double working_set) const {
  const auto above = std::ranges::lower_bound(bandwidths, working_set, {}, &Bandwidth::working_set);
  if (above == bandwidths.begin()) return bytes / above->bytes_per_second;
  const Bandwidth& below = above[-1];
  if (above == bandwidths.end()) return bytes / below.bytes_per_second;
  const double along = (working_set - below.working_set) / (above->working_set - below.working_set);
  return bytes / std::lerp(below.bytes_per_second, above->bytes_per_second, along);
}

Roofline measure_roofline(int threads) {
  Team team(threads);
  const Loops loops = widest_loops();
  const auto multiply_add_seconds = [&] {
    return best_seconds(team, 20, [&](size_t /*share*/) { loops.multiply_add(); });
  };
  // Twice, and far apart: a thread that has just woken may share a core for the whole of the first time.
  const double early = multiply_add_seconds();
  Roofline roofline = {.bandwidths = measure_bandwidths(team, loops)};
  const double seconds = std::min(early, multiply_add_seconds());
  roofline.operations_per_second = 2.0 * loops.lanes * kChains * kSteps * team.size() / seconds;
  return roofline;
}

}  // namespace supple::tools
