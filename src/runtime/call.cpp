#include "runtime/call.h"

#include <sys/random.h>

#include <bit>
#include <chrono>

#include "base/interrupt.h"

namespace supple {
namespace {

using abi::Word;

/// Asks the system each time, so that processes that were forked from one do not draw the same keys.
Word unpredictable_key() {
  std::uint64_t bits = std::chrono::steady_clock::now().time_since_epoch().count();
  static_cast<void>(getrandom(&bits, sizeof bits, GRND_NONBLOCK) < 0);  // The clock will do if that fails.
  return static_cast<Word>(bits % (std::uint64_t{1} << 56));
}

}  // namespace

template <typename Body>
Word Call::guarded(abi::Host* host, Word on_failure, Body body) noexcept {
  Call& call = *static_cast<Call*>(host);
  // A read has no way to say that it failed, so the next request does.
  if (call.failure_) return on_failure;
  try {
    return body(call);
  } catch (...) {
    call.failure_ = std::current_exception();
    return on_failure;
  }
}

Call::Call(const Code& code, std::span<const abi::TensorView> constants, std::atomic<Word>& draws)
    : code_(code), draws_(draws), inputs_(code.artifact.inputs.size()) {
  for (const abi::TensorView& input : inputs_) tensors_.push_back(&input);
  for (const abi::TensorView& constant : constants) tensors_.push_back(&constant);
  allocate = [](Host* host, Word slot, Word bytes, Word kept) {
    return guarded(host, 0, [&](Call& call) { return call.allocate_slot(slot, bytes, kept); });
  };
  allocate_output = [](Host* host, Word output, const Word* sizes) {
    return guarded(host, 0, [&](Call& call) {
      const TensorSpec& spec = call.code_.artifact.outputs[output];
      return call.place_output(output, {spec.dtype, {sizes, spec.shape.size()}});
    });
  };
  launch = [](Host* host, const abi::Launch* request) {
    return guarded(host, 1, [&](Call& call) {
      if (request->tasks > 0) call.start(*request);
      return 0;
    });
  };
  read = [](Host* host, abi::Address address) {
    return guarded(host, 0, [&](Call& call) { return call.read_word(address); });
  };
  poll = [](Host* host) {
    return guarded(host, 1, [](const Call& /*call*/) {
      poll_interrupt();
      return 0;
    });
  };
  draw = [](Host* host, Word reproducible) {
    return reproducible != 0 ? static_cast<Call*>(host)->draws_++ : unpredictable_key();
  };
  all_reduce = [](Host* host, abi::Address source, abi::Address target, Word count, Word dtype) {
    return guarded(host, 1, [&](Call& call) {
      call.sum_across_ranks({static_cast<DType>(dtype), {&count, 1}, std::bit_cast<std::byte*>(source)},
                            std::bit_cast<std::byte*>(target));
      return 0;
    });
  };
  fail = [](Host* host, Word message, const Word* sizes) {
    return guarded(host, 1, [&](const Call& call) -> Word { call.code_.raise(message, sizes); });
  };
}

std::exception_ptr Call::run_host_program() {
  code_.entry(this, tensors_.data());
  return failure_;
}

}  // namespace supple
