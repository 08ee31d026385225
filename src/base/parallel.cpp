#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

#include "base/interrupt.h"
#include "base/memory.h"

namespace supple {
namespace {

/// The address space for a stack and a heap. The C library ends the process if a new thread finds no memory
/// for its thread-local data.
constexpr size_t kRoomForAThread = size_t{160} << 20;

}  // namespace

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
        helpers.emplace_back(work);
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer threads do the same work.
    }
    work();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace supple
