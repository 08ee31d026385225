#include "runtime/cpu_call.h"

#include <sys/random.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "base/error.h"
#include "base/interrupt.h"

namespace supple {
namespace {

using abi::Word;

/// Waking another core and moving data to it costs about this many vector operations.
constexpr Word kWorkForAThread = 3000;
/// And taking a bite of tasks, about a hundredth of this many.
constexpr Word kWorkForABite = 2000;
constexpr size_t kPage = 4096;

double call_math(Word function, double a, double b) {
  using Function = double (*)(double, double);
#define SUPPLE_UNARY(name) [](double x, double /*y*/) { return std::name(x); },
#define SUPPLE_BINARY(name) [](double x, double y) { return std::name(x, y); },
  static constexpr auto kFunctions =
      std::to_array<Function>({SUPPLE_MATH_FUNCTIONS(SUPPLE_UNARY, SUPPLE_BINARY)});
#undef SUPPLE_UNARY
#undef SUPPLE_BINARY
  return kFunctions[function](a, b);
}

/// Asks the system each time, so that processes that were forked from one do not draw the same keys.
Word unpredictable_key() {
  std::uint64_t bits = std::chrono::steady_clock::now().time_since_epoch().count();
  static_cast<void>(getrandom(&bits, sizeof bits, GRND_NONBLOCK) < 0);  // The clock will do if that fails.
  return static_cast<Word>(bits % (std::uint64_t{1} << 56));
}

abi::Address address_of(const std::byte* pointer) { return reinterpret_cast<abi::Address>(pointer); }

}  // namespace

template <typename Body>
Word CpuCall::guarded(abi::Host* host, Word on_failure, Body body) noexcept {
  CpuCall& call = *static_cast<CpuCall*>(host);
  try {
    return body(call);
  } catch (...) {
    call.failure_ = std::current_exception();
    return on_failure;
  }
}

CpuCall::CpuCall(const Artifact& artifact, std::span<const abi::CpuKernel> kernels, Workspace& workspace,
                 std::atomic<Word>& draws, int threads, std::span<double> step_seconds,
                 std::span<std::int64_t> step_launches)
    : artifact_(artifact),
      kernels_(kernels),
      workspace_(workspace),
      draws_(draws),
      step_seconds_(step_seconds),
      step_launches_(step_launches),
      team_(threads),
      members_(team_.size()),
      outputs_(artifact.outputs.size()) {
  workspace.begin_call();
  for (Member& member : members_) member.worker.math = call_math;
  this->threads = team_.size();
  allocate = [](Host* host, Word slot, Word bytes, Word kept) {
    return guarded(host, 0,
                   [&](CpuCall& call) { return address_of(call.workspace_.allocate(slot, bytes, kept)); });
  };
  allocate_output = [](Host* host, Word output, const Word* sizes) {
    return guarded(host, 0, [&](CpuCall& call) {
      const TensorSpec& spec = call.artifact_.outputs[output];
      const Integers shape(sizes, sizes + spec.shape.size());
      std::shared_ptr<Storage> storage =
          call.workspace_.allocate_output(Tensor(spec.dtype, shape, nullptr, nullptr).bytes());
      call.outputs_[output] = Tensor(spec.dtype, shape, storage->data(), storage);
      return address_of(storage->data());
    });
  };
  launch = [](Host* host, const abi::Launch* request) {
    return guarded(host, 1, [&](CpuCall& call) {
      call.start(*request);
      return 0;
    });
  };
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  read = [](Host* /*host*/, abi::Address address) { return *reinterpret_cast<const Word*>(address); };
  poll = [](Host* host) {
    return guarded(host, 1, [](const CpuCall& /*call*/) {
      poll_interrupt();
      return 0;
    });
  };
  draw = [](Host* host, Word reproducible) {
    return reproducible != 0 ? static_cast<CpuCall*>(host)->draws_++ : unpredictable_key();
  };
  fail = [](Host* host, Word message, const Word* sizes) {
    return guarded(host, 1, [&](const CpuCall& call) -> Word { call.raise(message, sizes); });
  };
}

std::vector<Tensor> CpuCall::run(abi::Entry entry, const abi::TensorView* const* tensors) {
  if (entry(this, tensors) != 0) std::rethrow_exception(failure_);
  return std::move(outputs_);
}

void CpuCall::raise(Word message, const Word* sizes) const {
  const std::vector<std::string>& texts = artifact_.messages.at(message);
  std::string text = texts[0];
  for (size_t i = 1; i < texts.size(); ++i) text += std::to_string(sizes[i - 1]) + texts[i];
  throw InputError(text);
}

void CpuCall::start(const abi::Launch& request) {
  if (request.tasks <= 0) return;
  poll_interrupt();
  using Clock = std::chrono::steady_clock;
  const Clock::time_point started = step_seconds_.empty() ? Clock::time_point() : Clock::now();
  const int members = static_cast<int>(std::clamp<Word>(request.work / kWorkForAThread, 1, team_.size()));
  if (request.scratch_bytes > 0) {
    // Shares are as wide as the memory allows, so that each stays where it is, in its own core's cache.
    const std::span<std::byte> scratch =
        workspace_.scratch(round_up(request.scratch_bytes, kPage) * members_.size());
    const size_t share = scratch.size() / members_.size() / kPage * kPage;
    for (size_t i = 0; i < members_.size(); ++i) {
      if (members_[i].worker.scratch != &scratch[i * share]) members_[i].worker.scratch = &scratch[i * share];
    }
  }
  launch_ = &request;
  team_.run(*this, request.tasks, members,
            std::max<Word>(kWorkForABite / std::max<Word>(request.work / request.tasks, 1), 1));

  const Member* first = nullptr;
  for (const Member& member : members_) {
    if (member.status != 0 && (first == nullptr || member.failed_at < first->failed_at)) first = &member;
  }
  if (first != nullptr) raise(request.first_message + first->status - 1, first->failure_sizes.data());
  if (!step_launches_.empty()) ++step_launches_[request.step];
  if (!step_seconds_.empty())
    step_seconds_[request.step] += std::chrono::duration<double>(Clock::now() - started).count();
}

void CpuCall::run(int member, std::int64_t begin, std::int64_t end) {
  Member& own = members_[member];
  if (own.status != 0 && own.failed_at < begin) return;
  const Word status = kernels_[launch_->kernel](launch_->arguments, begin, end, &own.worker);
  if (status == 0) return;
  own.status = status;
  own.failed_at = begin;
  std::ranges::copy(own.worker.failure_sizes, own.failure_sizes.begin());
}

}  // namespace supple
