#pragma once

#include <atomic>
#include <exception>
#include <span>

#include "runtime/caller.h"
#include "runtime/code.h"

namespace supple {

/// Where a call adds up how long each step took, and how often it ran. Either may be empty.
struct StepCounters {
  std::span<double> seconds = {};
  std::span<std::int64_t> launches = {};
};

/// A call of a model: the table that the host program calls, and the state behind it. It serves one call
/// after another, and allocates only to grow.
class Call : protected abi::Host {
 public:
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call() = default;

  /// Sets an input of the next run. It must be dense and aligned.
  void bind(size_t position, const View& input) {
    inputs_[position].data = reinterpret_cast<abi::Address>(input.data);
    inputs_[position].sizes = input.shape.data();
  }
  /// Runs the host program. Throws what made it fail, and is then of no more use.
  virtual void run(Caller& caller, StepCounters counters) = 0;

 protected:
  /// `constants` are the artifact's, where the device has them.
  Call(const Code& code, std::span<const abi::TensorView> constants, std::atomic<abi::Word>& draws);

  /// Returns what made it fail, if anything did.
  std::exception_ptr run_host_program();

  // As in `abi::Host`, but they may throw.
  virtual abi::Address allocate_slot(size_t slot, size_t bytes, size_t kept) = 0;
  virtual abi::Address place_output(size_t output, const View& layout) = 0;
  virtual void start(const abi::Launch& request) = 0;
  virtual abi::Word read_word(abi::Address address) = 0;
  virtual void sum_across_ranks(const View& values, std::byte* sums) = 0;

  const Code& code() const { return code_; }
  std::span<abi::TensorView> inputs() { return inputs_; }

 private:
  /// Generated code cannot unwind, so an exception is kept for later, and the callback returns `on_failure`.
  template <typename Body>
  static abi::Word guarded(abi::Host* host, abi::Word on_failure, Body body) noexcept;

  const Code& code_;
  std::atomic<abi::Word>& draws_;
  std::vector<abi::TensorView> inputs_;
  /// The inputs, and then the constants.
  std::vector<const abi::TensorView*> tensors_;
  std::exception_ptr failure_;
};

}  // namespace supple
