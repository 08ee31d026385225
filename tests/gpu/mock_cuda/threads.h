// What a CUDA kernel needs in order to run on a CPU. Each thread of a block is a coroutine. The warp's
// instructions follow the PTX manual.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(threads, blocks)
#define __align__(bytes) __attribute__((aligned(bytes)))

namespace mock {

constexpr unsigned kMostThreads = 1024;
constexpr unsigned kStackBytes = 64 << 10;

struct Index {
  unsigned x;
};
struct Meeting {
  unsigned arrived;
  unsigned round;
};

static Index thread;
static Index block;
static unsigned threads;
static unsigned ended;
static ucontext_t scheduler;
static ucontext_t contexts[kMostThreads];
static Meeting whole_block;
static Meeting warps[kMostThreads / 32];
/// What each thread shows to its warp.
static unsigned long shown[kMostThreads][6];

static void meet(Meeting& meeting, unsigned count) {
  const unsigned round = meeting.round;
  if (++meeting.arrived == count) meeting = {0, round + 1};
  while (meeting.round == round) {
    // A thread has left without coming here.
    if (&meeting == &whole_block && ended > 0) abort();
    swapcontext(&contexts[thread.x], &scheduler);
  }
}

static void meet_warp() { meet(warps[thread.x / 32], 32); }
static const unsigned long* shown_by(unsigned lane) { return shown[thread.x / 32 * 32 + lane]; }

/// A wide access must be aligned.
template <typename T>
struct Four {
  T x, y, z, w;

  Four(T x, T y, T z, T w) : x(x), y(y), z(z), w(w) {}
  Four(const Four& other) { *this = other; }
  void operator=(const Four& other) {
    if (((unsigned long)this | (unsigned long)&other) % 16 != 0) abort();
    memcpy(this, &other, 16);
  }
} __attribute__((aligned(16)));

static unsigned load_pair(unsigned matrix, bool transposes) {
  const unsigned row = thread.x % 32 / 4;
  unsigned pair = 0;
  for (unsigned half = 0; half < 2; ++half) {
    const unsigned column = thread.x % 4 * 2 + half;
    const unsigned long address = *shown_by(matrix * 8 + (transposes ? column : row));
    if (address % 16 != 0) abort();
    pair |= (unsigned)((const unsigned short*)address)[transposes ? row : column] << (16 * half);
  }
  return pair;
}

static void load(unsigned* to, const unsigned short* row, bool transposes) {
  shown[thread.x][0] = (unsigned long)row;
  meet_warp();
  for (unsigned matrix = 0; matrix < 4; ++matrix) to[matrix] = load_pair(matrix, transposes);
  meet_warp();
}

static void multiply(float* sums, const unsigned* a, const unsigned* b, float (*widen)(unsigned short)) {
  for (int i = 0; i < 6; ++i) shown[thread.x][i] = i < 4 ? a[i] : b[i - 4];
  meet_warp();
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned row = thread.x % 32 / 4 + i / 2 * 8;
    const unsigned column = thread.x % 4 * 2 + i % 2;
    for (unsigned k = 0; k < 16; ++k) {
      sums[i] += widen(shown_by(row % 8 * 4 + k % 8 / 2)[row / 8 + k / 8 * 2] >> (k % 2 * 16)) *
                 widen(shown_by(column * 4 + k % 8 / 2)[4 + k / 8] >> (k % 2 * 16));
    }
  }
  meet_warp();
}

static void (*body)();
static bool has_ended[kMostThreads];

static void run_block(char* stacks) {
  ended = 0;
  for (unsigned i = 0; i < threads; ++i) {
    has_ended[i] = false;
    getcontext(&contexts[i]);
    contexts[i].uc_stack = {.ss_sp = stacks + i * kStackBytes, .ss_size = kStackBytes};
    contexts[i].uc_link = &scheduler;
    makecontext(
        &contexts[i],
        [] {
          body();
          has_ended[thread.x] = true;
          ++ended;
        },
        0);
  }
  while (ended < threads) {
    for (thread.x = 0; thread.x < threads; ++thread.x) {
      if (!has_ended[thread.x]) swapcontext(&scheduler, &contexts[thread.x]);
    }
  }
}

template <typename... Parameters>
constexpr int count_parameters(void (*)(Parameters...)) {
  static_assert(((sizeof(Parameters) == 8) && ...));
  return sizeof...(Parameters);
}

template <typename... Parameters>
void call(void (*kernel)(Parameters...), const long* words) {
  struct Call {
    Call(void (*function)(Parameters...), Parameters... arguments) { function(arguments...); }
  };
  // Braces take their elements in order.
  Call{kernel, (Parameters)*words++...};
}

template <auto Kernel>
void run_grid(unsigned blocks, unsigned count, const long* words) {
  static const long* arguments;
  arguments = words;
  body = [] { call(Kernel, arguments); };
  threads = count;
  char* stacks = (char*)malloc(count * kStackBytes);
  for (block.x = 0; block.x < blocks; ++block.x) run_block(stacks);
  free(stacks);
}

}  // namespace mock

#define threadIdx mock::thread
#define blockIdx mock::block
#define make_float4 float4
#define make_uint4 uint4
#define make_uint2 uint2
#define EXPORT(kernel)                                                        \
  extern "C" const int parameters = mock::count_parameters(kernel);           \
  extern "C" void run(unsigned blocks, unsigned threads, const long* words) { \
    mock::run_grid<kernel>(blocks, threads, words);                           \
  }

using float4 = mock::Four<float>;
using uint4 = mock::Four<unsigned>;
struct uint2 {
  unsigned x, y;
};

static void __syncthreads() { mock::meet(mock::whole_block, mock::threads); }

template <typename T>
T __shfl_xor_sync(unsigned /*mask*/, T value, unsigned distance) {
  memcpy(mock::shown[threadIdx.x], &value, sizeof value);
  mock::meet_warp();
  memcpy(&value, mock::shown[threadIdx.x ^ distance], sizeof value);
  mock::meet_warp();
  return value;
}

template <typename T>
void __stwb(T* address, T value) {
  *address = value;
}

static int atomicCAS(int* word, int expected, int value) {
  return __sync_val_compare_and_swap(word, expected, value);
}

static float widen_f16(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
static float widen_bf16(unsigned short bits) { return __builtin_bit_cast(float, (unsigned)bits << 16); }
static unsigned short narrow_f16(float value) { return __builtin_bit_cast(unsigned short, (_Float16)value); }

static int dot_mixed(int a, int b) {
  int sum = 0;
  for (int shift = 0; shift < 32; shift += 8) sum += (unsigned char)(a >> shift) * (signed char)(b >> shift);
  return sum;
}

static void load_matrices(unsigned* to, const unsigned short* row) { mock::load(to, row, false); }
static void load_transposed(unsigned* to, const unsigned short* row) { mock::load(to, row, true); }
static void multiply_f16(float* sums, const unsigned* a, const unsigned* b) {
  mock::multiply(sums, a, b, widen_f16);
}
static void multiply_bf16(float* sums, const unsigned* a, const unsigned* b) {
  mock::multiply(sums, a, b, widen_bf16);
}
