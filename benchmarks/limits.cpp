// Measures what no runtime can beat on this machine: the rate of float32 multiply-adds, and the rate at
// which memory can be read. Takes a thread count and prints one JSON object.

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

using Vector = float __attribute__((vector_size(kVectorBytes)));
constexpr int kLanes = kVectorBytes / sizeof(float);

// Enough independent chains to cover the latency of every multiply-add unit, and few enough to stay in
// registers: Arm cores have up to four units and 32 registers, AVX2 has two and 16.
#if defined(__aarch64__)
constexpr int kChains = 24;
#else
constexpr int kChains = 12;
#endif

constexpr long kSteps = 10'000'000;
constexpr std::size_t kMemoryBytes = std::size_t{1} << 30;  // Far more than any cache holds.
constexpr int kRepeats = 10;

/// Makes the optimiser compute every lane of `value`.
void keep(Vector value) { [[maybe_unused]] volatile Vector sink = value; }

void multiply_add() {
  volatile float unknown = 0.5f;
  const Vector scale = Vector{} + unknown;
  Vector chains[kChains];
  for (Vector& chain : chains) chain = Vector{} + unknown;
  for (long step = 0; step < kSteps; ++step) {
#pragma GCC unroll 24
    for (Vector& chain : chains) chain = chain * scale + scale;
  }
  for (const Vector& chain : chains) keep(chain);
}

/// Reads several distant streams at once, which keeps more cache misses in flight than one stream does.
template <int kStreams>
void read_memory(const Vector* data, std::size_t count) {
  const std::size_t stride = count / kStreams;
  Vector sums[kStreams] = {};
  for (std::size_t index = 0; index < stride; ++index) {
#pragma GCC unroll 8
    for (int stream = 0; stream < kStreams; ++stream) sums[stream] += data[stream * stride + index];
  }
  for (const Vector& sum : sums) keep(sum);
}

/// The shortest time in which all the threads, started together, finish `work(thread)`.
template <typename Work>
double best_seconds(int threads, Work work) {
  using Clock = std::chrono::steady_clock;
  std::vector<Clock::time_point> marks;
  marks.reserve(kRepeats + 1);
  std::barrier together(threads, [&]() noexcept { marks.push_back(Clock::now()); });
  std::vector<std::thread> workers;
  for (int thread = 0; thread < threads; ++thread) {
    workers.emplace_back([&, thread] {
      together.arrive_and_wait();
      for (int repeat = 0; repeat < kRepeats; ++repeat) {
        work(thread);
        together.arrive_and_wait();
      }
    });
  }
  for (std::thread& worker : workers) worker.join();

  double best = std::numeric_limits<double>::infinity();
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    best = std::min(best, std::chrono::duration<double>(marks[repeat + 1] - marks[repeat]).count());
  }
  return best;
}

double operations_per_second(int threads) {
  const double operations = 2.0 * kLanes * kChains * kSteps * threads;
  return operations / best_seconds(threads, [](int) { multiply_add(); });
}

double bytes_per_second(int threads) {
  // Filled, because untouched pages all map to one page of zeros.
  const std::vector<Vector> memory(kMemoryBytes / kVectorBytes, Vector{} + 1.0f);
  const std::size_t share = memory.size() / threads;
  double seconds = std::numeric_limits<double>::infinity();
  for (auto read : {read_memory<2>, read_memory<4>, read_memory<8>}) {
    const auto read_share = [&](int thread) { read(memory.data() + thread * share, share); };
    seconds = std::min(seconds, best_seconds(threads, read_share));
  }
  return kMemoryBytes / seconds;
}

}  // namespace

int main(int argument_count, char** arguments) {
  const int threads = argument_count == 2 ? std::atoi(arguments[1]) : 0;
  if (threads < 1) {
    std::fputs("usage: limits THREADS\n", stderr);
    return 2;
  }
  const double operations = operations_per_second(threads);
  const double bytes = bytes_per_second(threads);
  std::printf("{\"operations_per_second\": %g, \"bytes_per_second\": %g}\n", operations, bytes);
}
