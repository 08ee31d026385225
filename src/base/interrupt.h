#pragma once

#include <chrono>
#include <functional>

namespace supple {

/// Lets the caller stop long work. While one lives, the compiler and the runtime call `check` on its thread
/// every few hundredths of a second, and whatever that throws ends the work.
class InterruptScope {
 public:
  explicit InterruptScope(std::function<void()> check);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  friend void poll_interrupt();

  std::function<void()> check_;
  InterruptScope* outer_;
  std::chrono::nanoseconds due_;
};

/// Calls this thread's check if it is due. Cheap enough for every node and every launch.
void poll_interrupt();

}  // namespace supple
