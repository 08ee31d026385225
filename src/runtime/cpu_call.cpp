#include "runtime/cpu_call.h"

#include <algorithm>
#include <chrono>
#include <cmath>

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

abi::Address address_of(const std::byte* pointer) { return reinterpret_cast<abi::Address>(pointer); }

}  // namespace

CpuCall::CpuCall(const Code& code, std::atomic<Word>& draws, int threads)
    : Call(code, code.constants, draws), team_(threads, /*gathers=*/false), members_(threads) {
  for (Member& member : members_) member.worker.math = call_math;
}

void CpuCall::run(Caller& caller, StepCounters counters) {
  caller_ = &caller;
  counters_ = counters;
  workspace_.begin_call();
  team_.gather(caller.lent_threads());
  threads = team_.size();
  const std::exception_ptr failure = run_host_program();
  team_.dismiss();
  if (failure) std::rethrow_exception(failure);
}

abi::Address CpuCall::allocate_slot(size_t slot, size_t bytes, size_t kept) {
  return address_of(workspace_.allocate(slot, bytes, kept));
}

abi::Address CpuCall::place_output(size_t output, const View& layout) {
  const std::byte* place = caller_->place(output, layout, workspace_);
  // An empty output needs no memory, but 0 would mean failure.
  return place != nullptr ? address_of(place) : reinterpret_cast<abi::Address>(this);
}

Word CpuCall::read_word(abi::Address address) {
  return *reinterpret_cast<const Word*>(address);  // NOLINT(performance-no-int-to-ptr)
}

void CpuCall::start(const abi::Launch& request) {
  if (caller_->stops_anywhere()) poll_interrupt();
  using Clock = std::chrono::steady_clock;
  const Clock::time_point started = counters_.seconds.empty() ? Clock::time_point() : Clock::now();
  const int members = static_cast<int>(std::clamp<Word>(request.work / kWorkForAThread, 1, team_.size()));
  const std::span<Member> present(members_.data(), team_.size());
  if (request.scratch_bytes > 0) {
    // Shares are as wide as the memory allows, so that each stays where it is, in its own core's cache.
    const std::span<std::byte> scratch =
        workspace_.scratch(round_up(request.scratch_bytes, kPage) * present.size());
    const size_t share = scratch.size() / present.size() / kPage * kPage;
    for (size_t i = 0; i < present.size(); ++i) {
      if (members_[i].worker.scratch != &scratch[i * share]) members_[i].worker.scratch = &scratch[i * share];
    }
  }
  launch_ = &request;
  team_.run(*this, request.tasks, members,
            std::max<Word>(kWorkForABite / std::max<Word>(request.work / request.tasks, 1), 1));

  const Member* first = nullptr;
  for (const Member& member : present) {
    if (member.status != 0 && (first == nullptr || member.failed_at < first->failed_at)) first = &member;
  }
  if (first != nullptr) code().raise(request.first_message + first->status - 1, first->failure_sizes.data());
  if (!counters_.launches.empty()) ++counters_.launches[request.step];
  if (!counters_.seconds.empty())
    counters_.seconds[request.step] += std::chrono::duration<double>(Clock::now() - started).count();
}

void CpuCall::run(int member, std::int64_t begin, std::int64_t end) {
  Member& own = members_[member];
  if (own.status != 0 && own.failed_at < begin) return;
  const Word status = code().kernels[launch_->kernel](launch_->arguments, begin, end, &own.worker);
  if (status == 0) return;
  own.status = status;
  own.failed_at = begin;
  std::ranges::copy(own.worker.failure_sizes, own.failure_sizes.begin());
}

}  // namespace supple
