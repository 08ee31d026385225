#pragma once

#include <array>
#include <exception>
#include <span>

#include "runtime/caller.h"
#include "runtime/code.h"
#include "runtime/thread_pool.h"

namespace supple {

/// Where a call adds up how long each step took, and how often it ran. Either may be empty.
struct StepCounters {
  std::span<double> seconds = {};
  std::span<std::int64_t> launches = {};
};

/// A call of a model on the CPU: the table that the host program calls, and the state behind it. It serves
/// one call after another, and allocates only to grow.
class CpuCall : private abi::Host, private Job {  // NOLINT(misc-multiple-inheritance)
 public:
  CpuCall(const Code& code, std::atomic<abi::Word>& draws, int threads);
  virtual ~CpuCall() = default;

  /// Sets an input of the next run. It must be dense and aligned.
  void bind(size_t position, const View& input);
  /// Runs the host program. Throws what made it fail, and is then of no more use.
  void run(Caller& caller, StepCounters counters);

 private:
  /// Generated code cannot unwind, so an exception is kept for `run`, and the callback returns `on_failure`.
  template <typename Body>
  static abi::Word guarded(abi::Host* host, abi::Word on_failure, Body body) noexcept;

  void start(const abi::Launch& request);
  void run(int member, std::int64_t begin, std::int64_t end) override;

  struct alignas(64) Member {
    abi::Worker worker;
    abi::Word status = 0;
    /// The first task of the run that failed. The earliest is reported, whichever thread met it.
    abi::Word failed_at = 0;
    std::array<abi::Word, 2> failure_sizes = {};
  };

  const Code& code_;
  std::atomic<abi::Word>& draws_;
  Workspace workspace_;
  Team team_;
  std::vector<Member> members_;
  std::vector<abi::TensorView> inputs_;
  /// The inputs, and then the constants.
  std::vector<const abi::TensorView*> tensors_;

  // Of the present run.
  Caller* caller_ = nullptr;
  StepCounters counters_;
  const abi::Launch* launch_ = nullptr;
  std::exception_ptr failure_;
};

}  // namespace supple
