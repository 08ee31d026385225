#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <exception>
#include <vector>

#include "base/interrupt.h"
#include "base/memory.h"

namespace supple {
namespace {

/// The address space for a stack and a heap. The C library ends the process if a new thread finds no memory
/// for its thread-local data.
constexpr size_t kRoomForAThread = size_t{160} << 20;

}  // namespace

std::jthread start_thread(std::function<void()> body) {
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF}) sigdelset(&blocked, own);
  // A new thread has its maker's mask.
  struct Mask {
    sigset_t before;
    ~Mask() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } mask{};
  pthread_sigmask(SIG_BLOCK, &blocked, &mask.before);
  return std::jthread(std::move(body));
}

void for_each_in_parallel(size_t count, int threads, const std::function<void(size_t)>& job) {
  std::atomic<size_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  const auto work = [&] {
    try {
      for (size_t number = next++; number < count && !failed; number = next++) {
        poll_interrupt();
        job(number);
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> helpers;
    try {
      while (helpers.size() + 1 < std::min<size_t>(count, threads)) {
        allocate_pages(kRoomForAThread * (helpers.size() + 1));
        helpers.push_back(start_thread(work));
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer threads do the same work.
    }
    work();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace supple
