#pragma once

#include <exception>
#include <span>

#include "abi/abi.h"
#include "abi/artifact.h"
#include "runtime/thread_pool.h"
#include "runtime/workspace.h"

namespace supple {

/// One call of a model on the CPU: the table that the host program calls, and the state behind it.
class CpuCall : private abi::Host, private Job {  // NOLINT(misc-multiple-inheritance)
 public:
  CpuCall(const Artifact& artifact, std::span<const abi::CpuKernel> kernels, Workspace& workspace,
          std::atomic<abi::Word>& draws, int threads, std::span<double> step_seconds,
          std::span<std::int64_t> step_launches);

  /// Runs the host program, and returns the outputs that it allocated. Throws what made it fail.
  std::vector<Tensor> run(abi::Entry entry, const abi::TensorView* const* tensors);

 private:
  /// Generated code cannot unwind, so an exception is kept for `run`, and the callback returns `on_failure`.
  template <typename Body>
  static abi::Word guarded(abi::Host* host, abi::Word on_failure, Body body) noexcept;

  void start(const abi::Launch& request);
  void run(int member, std::int64_t begin, std::int64_t end) override;
  [[noreturn]] void raise(abi::Word message, const abi::Word* sizes) const;

  struct alignas(64) Member {
    abi::Worker worker;
    abi::Word status = 0;
    /// The first task of the run that failed. The earliest is reported, whichever thread met it.
    abi::Word failed_at = 0;
    std::array<abi::Word, 2> failure_sizes = {};
  };

  const Artifact& artifact_;
  std::span<const abi::CpuKernel> kernels_;
  Workspace& workspace_;
  std::atomic<abi::Word>& draws_;
  std::span<double> step_seconds_;
  std::span<std::int64_t> step_launches_;
  Team team_;
  std::vector<Member> members_;
  std::vector<Tensor> outputs_;
  const abi::Launch* launch_ = nullptr;
  std::exception_ptr failure_;
};

}  // namespace supple
