#include "base/interrupt.h"

#include <ctime>
#include <utility>

namespace supple {
namespace {

constexpr std::chrono::milliseconds kPeriod(50);

thread_local InterruptScope* innermost = nullptr;

std::chrono::nanoseconds coarse_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

}  // namespace

InterruptScope::InterruptScope(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(innermost, this)), due_(coarse_now() + kPeriod) {}

InterruptScope::~InterruptScope() { innermost = outer_; }

void poll_interrupt() {
  InterruptScope* scope = innermost;
  if (scope == nullptr || coarse_now() < scope->due_) return;
  scope->check_();
  scope->due_ = coarse_now() + kPeriod;
}

}  // namespace supple
