#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

namespace supple {

/// Work that several threads share.
class Job {
 public:
  /// Runs tasks `[begin, end)` as the team's member `member`; the caller is member 0. Must not throw.
  virtual void run(int member, std::int64_t begin, std::int64_t end) = 0;

 protected:
  ~Job() = default;
};

/// A framework's own OpenMP threads, for a call to use in place of the pool: two sets of threads that spin
/// would starve each other.
struct OpenMpThreads {
  /// `GOMP_parallel`, which LLVM's and Intel's runtimes have too.
  void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags);
  /// `omp_get_thread_num`.
  int (*thread_number)();
  int count;
};

struct PoolThread;

/// The calling thread and the helpers that it has borrowed from the process's pool for one call of a model.
///
/// The pool has as many threads as the widest team ever asked for, so concurrent calls share them rather than
/// crowd the CPUs: a team gets those that are idle, perhaps none. A helper spins briefly between jobs, then
/// sleeps. After `fork`, the child starts a pool of its own.
class Team {
 public:
  /// Without `gathers`, it starts with no helpers.
  explicit Team(int most_threads, bool gathers = true);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  /// Gives the helpers back, and borrows some again. Neither allocates once the pool has its threads.
  void dismiss();
  /// With `lent`, which must last until the team is dismissed, the helpers are those threads.
  void gather(const OpenMpThreads* lent = nullptr);

  int size() const { return size_; }

  /// Runs tasks `[0, tasks)` on up to `members` threads, `grain` or more at a time. Each thread starts on its
  /// own contiguous share, the same on every call, and then helps with the others'.
  void run(Job& job, std::int64_t tasks, int members, std::int64_t grain);

 private:
  friend struct PoolThread;
  void work(int member);

  struct alignas(64) Share {
    std::atomic<std::int64_t> next;
    std::int64_t end;
  };

  std::vector<PoolThread*> helpers_;
  const OpenMpThreads* lent_ = nullptr;
  int size_ = 1;
  std::vector<Share> shares_;
  Job* job_ = nullptr;
  int members_ = 1;
  std::int64_t grain_ = 1;
};

}  // namespace supple
