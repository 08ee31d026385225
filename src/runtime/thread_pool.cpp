#include "runtime/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/parallel.h"

namespace supple {
namespace {

/// Longer than the gaps within a call, and between calls in a loop.
constexpr std::chrono::microseconds kSpinTime(1000);
constexpr int kSpinsBetweenYields = 256;

/// One turn of a wait. Now and then it lets another thread have the CPU, in case that is the one awaited.
void relax(int turn) {
  if (turn % kSpinsBetweenYields == 0) return std::this_thread::yield();
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

}  // namespace

struct alignas(64) PoolThread {
  enum class State : std::uint8_t { Idle, Offered, Working };

  std::atomic<State> state = State::Idle;
  std::atomic<bool> sleeping = false;
  Team* team = nullptr;
  int member = 0;
  std::mutex mutex;
  std::condition_variable wakeup;
  /// Last, so that it is joined first.
  std::jthread thread;

  void offer() {
    state = State::Offered;
    if (!sleeping) return;
    const std::scoped_lock lock(mutex);
    wakeup.notify_one();
  }

  /// Withdraws an offer that has not been taken, so that nobody waits for a sleeper; else waits for the work
  /// to end.
  void finish() {
    State offered = State::Offered;
    if (state.compare_exchange_strong(offered, State::Idle)) return;
    for (int turn = 1; state.load(std::memory_order_acquire) != State::Idle; ++turn) relax(turn);
  }

  void wait_for_offer() {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    for (int turn = 1; state.load(std::memory_order_relaxed) != State::Offered; ++turn) {
      relax(turn);
      if (turn % kSpinsBetweenYields != 0 || std::chrono::steady_clock::now() < deadline) continue;
      std::unique_lock lock(mutex);
      sleeping = true;
      // Any wake-up starts a new spin: an offer that was withdrawn means that more are coming.
      if (state != State::Offered) wakeup.wait(lock);
      sleeping = false;
      return;
    }
  }

  /// Until it takes an offer with no team.
  void serve() {
    for (;;) {
      wait_for_offer();
      State offered = State::Offered;
      if (!state.compare_exchange_strong(offered, State::Working)) continue;
      if (team == nullptr) return;
      team->work(member);
      state.store(State::Idle, std::memory_order_release);
    }
  }
};

namespace {

/// It is never destroyed, since calls may be running while the process exits.
class Pool {
 public:
  static Pool& instance() {
    static Pool* const pool = new Pool;
    return *pool;
  }

  void borrow(int count, std::vector<PoolThread*>& taken) {
    const std::scoped_lock lock(mutex_);
    while (started_ < count && add_thread()) ++started_;
    const auto first = idle_.end() - std::min<std::int64_t>(count, std::ssize(idle_));
    taken.assign(first, idle_.end());
    idle_.erase(first, idle_.end());
  }

  void give_back(const std::vector<PoolThread*>& threads) {
    const std::scoped_lock lock(mutex_);
    idle_.insert(idle_.end(), threads.begin(), threads.end());
  }

  void stop_idle_threads() {
    // The process may be exiting from a signal handler, which may have interrupted the lock's holder.
    const std::unique_lock lock(mutex_, std::try_to_lock);
    for (; lock && !idle_.empty(); idle_.pop_back(), --started_) {
      const std::unique_ptr<PoolThread> thread(idle_.back());
      thread->team = nullptr;
      thread->offer();
    }
  }

  static inline std::atomic<bool> exists = false;

 private:
  Pool() {
    exists = true;
    pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                   [] {
                     Pool& pool = instance();
                     pool.idle_.clear();
                     pool.started_ = 0;
                     pool.mutex_.unlock();
                   });
  }

  bool add_thread() {
    idle_.reserve(started_ + 1);
    auto thread = std::make_unique<PoolThread>();
    try {
      thread->thread = start_thread([own = thread.get()] { own->serve(); });
    } catch (const std::system_error&) {
      return false;  // The system allows no more, and a smaller team gives the same answers.
    }
    idle_.push_back(thread.release());
    return true;
  }

  std::mutex mutex_;
  std::vector<PoolThread*> idle_;
  int started_ = 0;
};

/// So that `dlclose` can unload the runtime, and with it an emitted library's model.
[[gnu::destructor]] void stop_pool() {
  if (Pool::exists) Pool::instance().stop_idle_threads();
}

}  // namespace

Team::Team(int most_threads, bool gathers) : shares_(most_threads) {
  helpers_.reserve(most_threads - 1);
  if (gathers) gather();
}

Team::~Team() { dismiss(); }

void Team::dismiss() {
  if (!helpers_.empty()) Pool::instance().give_back(helpers_);
  helpers_.clear();
  lent_ = nullptr;
  size_ = 1;
}

void Team::gather(const OpenMpThreads* lent) {
  dismiss();
  lent_ = lent;
  if (lent != nullptr) size_ = std::clamp(lent->count, 1, static_cast<int>(shares_.size()));
  if (lent != nullptr || shares_.size() == 1) return;
  Pool::instance().borrow(static_cast<int>(shares_.size()) - 1, helpers_);
  size_ += static_cast<int>(helpers_.size());
  for (int member = 1; member < size(); ++member) {
    helpers_[member - 1]->team = this;
    helpers_[member - 1]->member = member;
  }
}

void Team::run(Job& job, std::int64_t tasks, int members, std::int64_t grain) {
  members_ = static_cast<int>(std::min<std::int64_t>({members, size(), tasks}));
  if (members_ <= 1) return job.run(0, 0, tasks);
  job_ = &job;
  grain_ = grain;
  for (int member = 0; member < members_; ++member) {
    shares_[member].next.store(tasks * member / members_, std::memory_order_relaxed);
    shares_[member].end = tasks * (member + 1) / members_;
  }
  if (lent_ != nullptr) {
    const auto body = [](void* data) {
      Team& team = *static_cast<Team*>(data);
      if (const int member = team.lent_->thread_number(); member < team.members_) team.work(member);
    };
    // Asking for fewer would make OpenMP end the others. If it gives fewer, they take over the idle shares.
    return lent_->parallel(body, this, lent_->count, 0);
  }
  for (int member = 1; member < members_; ++member) helpers_[member - 1]->offer();
  work(0);
  for (int member = 1; member < members_; ++member) helpers_[member - 1]->finish();
}

void Team::work(int member) {
  for (int turn = 0; turn < members_; ++turn) {
    Share& share = shares_[(member + turn) % members_];
    for (std::int64_t seen = 0; (seen = share.next.load(std::memory_order_relaxed)) < share.end;) {
      // Bites shrink as the share runs out, so that the threads end together.
      const std::int64_t bite = std::max(grain_, (share.end - seen) / 4);
      const std::int64_t begin = share.next.fetch_add(bite, std::memory_order_relaxed);
      if (begin < share.end) job_->run(member, begin, std::min(begin + bite, share.end));
    }
  }
}

}  // namespace supple
