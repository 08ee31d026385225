#pragma once

#include <cstdint>

// What generated code and the runtime share. Every field is 64 bits wide, so generated code addresses a
// struct as an array of words. A struct starts with its size in bytes and only ever grows at its end: code
// that was generated against an older layout must run on every later runtime.
namespace supple::abi {

using Word = std::int64_t;

/// An address on the model's device. The host program adds offsets to one, and never reads through it.
using Address = Word;

/// An argument or a constant: dense and row-major.
struct TensorView {
  Word size = sizeof(TensorView);
  /// 0 for host memory.
  Word device = 0;
  Address data = 0;
  const Word* sizes = nullptr;
};

/// A request to run the tasks `[0, tasks)` of a kernel, in any order.
struct Launch {
  Word size = sizeof(Launch);
  Word kernel = 0;
  Word tasks = 0;
  /// A rough count of vector operations in all tasks together, from which to judge how many threads will pay.
  Word work = 0;
  /// Private memory that each running task needs.
  Word scratch_bytes = 0;
  /// The artifact's message for the kernel's failure 0.
  Word first_message = 0;
  /// The launch's place among the artifact's steps.
  Word step = 0;
  /// The addresses of the kernel's buffers, then the values of its sizes.
  const Word* arguments = nullptr;
};

/// All that the host program can do to the world. Each function that returns a status gives 0 on success.
struct Host {
  Word size = sizeof(Host);
  /// The device queue that the call runs on; null on the CPU.
  void* stream = nullptr;
  /// How many tasks can run at once.
  Word threads = 1;
  /// Memory that lasts until the call ends or asks for the same slot again; 0 if there is none. It starts
  /// with the first `kept` bytes that the slot held.
  Address (*allocate)(Host* host, Word slot, Word bytes, Word kept) = nullptr;
  /// Memory for an output, which outlives the call; 0 if there is none.
  Address (*allocate_output)(Host* host, Word output, const Word* sizes) = nullptr;
  Word (*launch)(Host* host, const Launch* launch) = nullptr;
  /// The i64 at `address`, once every earlier launch has ended.
  Word (*read)(Host* host, Address address) = nullptr;
  /// Records why the call fails: one of the artifact's messages, and the sizes that go in it.
  Word (*fail)(Host* host, Word message, const Word* sizes) = nullptr;
  /// Fails if the caller wants the call to stop. Each step of a loop asks.
  Word (*poll)(Host* host) = nullptr;
  /// A new key for random numbers, below 2^56. Reproducible keys count from 0 in each loaded model.
  Word (*draw)(Host* host, Word reproducible) = nullptr;
  /// Writes to `target` the sums, over all the processes of a job, of `count` elements of that `DType`.
  Word (*all_reduce)(Host* host, Address source, Address target, Word count, Word dtype) = nullptr;
};

/// What one thread lends to the CPU kernel that it runs.
struct Worker {
  Word size = sizeof(Worker);
  void* scratch = nullptr;
  /// A function of the C library, by its `MathFunction`.
  double (*math)(Word function, double a, double b) = nullptr;
  /// A failed kernel's report: the sizes for its message.
  Word failure_sizes[2] = {};  // NOLINT(modernize-avoid-c-arrays)
};

/// The host program. `tensors` points to the inputs, then to the constants. Returns 0 on success.
using Entry = Word (*)(Host* host, const TensorView* const* tensors);
/// Runs the tasks `[begin, end)`. Returns 0, or 1 more than the number of the check that failed.
using CpuKernel = Word (*)(const Word* arguments, Word begin, Word end, Worker* worker);

constexpr const char* kEntrySymbol = "supple_main";
/// Followed by the kernel's number.
constexpr const char* kKernelSymbolPrefix = "supple_kernel_";

/// The functions that kernels leave to the C library, in the order of their numbers. Only append.
// clang-format off
#define SUPPLE_MATH_FUNCTIONS(UNARY, BINARY)                                                              \
  BINARY(pow)                                                                                             \
  BINARY(fmod) UNARY(exp) UNARY(log) UNARY(tanh) UNARY(erf) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin)  \
      UNARY(acos) UNARY(atan) UNARY(sinh) UNARY(cosh) UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(log1p) \
          UNARY(expm1) UNARY(floor) UNARY(ceil) UNARY(nearbyint)
// clang-format on

}  // namespace supple::abi
